"""Moved to `rankfold.core.model.inputs.names`."""

from rankfold.core.model.inputs.names import *  # noqa: F403
