# Commands use this file unless --config names another. `rankfold settings` prints every setting.
# Paths are relative to the project's folder, where you run the commands.

# model: rankfold

# The training table: a file, folder, glob, URL or database. Write a password as ${VARIABLE}.
# data: history.csv

input:
  keep: []            # labels and the like: carried to the output, never features
  exclude: []         # patterns such as "debug_*"
  missing_values: []  # codes that mean a gap, such as -200

fit:
  n_components: cv        # or shared, all, kaiser, elbow, parallel, a share such as 0.95, or a count
  scaling: robust         # or standard, or none
  false_alarm_rate: 0.01

promotion:
  keep_axes: false    # true: a retrain keeps the champion's k and is rotated onto its axes
  after_drift: false  # true: a model trained because of drift may be promoted without a person

# `rankfold up` runs these.
schedules:
  # train: {cron: "0 3 * * *", timezone: UTC}  # on `data`; skipped if nothing has changed
  inbox: {every_seconds: 60}
  # retrain_on_drift: data  # or batch: the drifted file itself. Drift may be a fault, so take care

inbox:
  folder: inbox
  output: output
  format: parquet     # or csv, or xlsx
  settle_seconds: 30  # a file that changed more recently may still be being copied

# Messages by mail, Slack, Teams or webhook. The variable holds an Apprise URL.
# notify:
#   urls: ["${ALERTS_URL}"]

# keep_days: 90  # then `up` and `prune` remove the stored reports and features of older batches
