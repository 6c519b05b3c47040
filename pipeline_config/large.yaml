# A table larger than memory. It is streamed anyway; these settings say how.
model: large

input:
  memory_mb: 256

scoring:
  log_features: false  # no second copy of each scored file in MLflow

# To work on a Dask cluster, whose workers can all read the table and write the output:
# dask_scheduler: tcp://127.0.0.1:8786
