"""Prefect flows: wiring, and nothing else."""

from rankfold.privacy import disable_telemetry

disable_telemetry()
