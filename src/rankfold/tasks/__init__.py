"""The steps of the flows, each a thin Prefect task."""

from rankfold.privacy import disable_telemetry

disable_telemetry()
