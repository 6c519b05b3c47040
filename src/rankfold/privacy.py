"""Keeps passwords out of messages, and the libraries underneath from calling home."""

import os
import re

_PASSWORD = re.compile(r"(://[^\s:/]*:)(?!\$\{\w+\}@)\S+@")
_SECRET_PARAMETER = re.compile(
    r"([?&;][\w.-]*(?:pass|pwd|token|secret|key|sig|credential|odbc_connect)[\w.-]*=)"
    r"(?!\$\{\w+\})[^\s&'\"]+",
    re.IGNORECASE,
)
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


def redact(text: str) -> str:
    """`text` with the passwords and tokens of its URLs hidden. `${NAME}` is no secret."""
    return _SECRET_PARAMETER.sub(r"\1***", _PASSWORD.sub(r"\1***@", text))
