"""MLflow: the store, runs, the model format, versions and aliases."""

import os

from rankfold.privacy import disable_telemetry

disable_telemetry()
for _name, _value in {
    # MLflow's own default keeps trying a dead server for minutes.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",
    "MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR": "1",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    # It would copy the user's own project files, index addresses and all, into each model.
    "MLFLOW_UV_AUTO_DETECT": "false",
}.items():
    os.environ.setdefault(_name, _value)
