"""Keeps the libraries underneath from calling home."""

import os

_SWITCHES = {
    "DO_NOT_TRACK": "1",
    "GX_ANALYTICS_ENABLED": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_MODEL_CATALOG_URI": "",
    "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
    "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
}


def disable_telemetry() -> None:
    """Call before importing Prefect or MLflow. A switch that the user has set is left alone."""
    for name, value in _SWITCHES.items():
        os.environ.setdefault(name, value)
