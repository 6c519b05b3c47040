"""From a dataset and its settings to what `core/monitoring` takes, and back to columns."""
