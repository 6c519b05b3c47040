"""One chunk to the columns of a scored file. This runs on workers, so it imports no Prefect."""

from typing import Any

import numpy as np
import pyarrow as pa

from rankfold.core.model.model import Model
from rankfold.core.stats.chunks import Chunk
from rankfold.report import Trace


def score_chunk(
    model: Model, version: int, batch_rows: int, chunk: Chunk
) -> tuple[dict[str, Any], Trace]:
    scored = model.monitor.diagnose(chunk.values)
    columns = {
        **dict(zip(model.feature_names, model.transform(chunk.values).T, strict=True)),
        "t2": scored.t2,
        "q": scored.q,
        "distance": scored.distance,
        "alarm": scored.alarm,
        "top_columns": pa.array(model.monitor.name_causes(scored.causes), pa.string()),
        "model_version": np.full(len(scored.alarm), version),
    }
    return columns, Trace.of(model, chunk, scored, batch_rows)
