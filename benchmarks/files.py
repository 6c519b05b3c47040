"""Large tables on disk: ten hidden factors seen through noisy columns."""

import os
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

FACTORS = 10


def write_table(path: Path, size: float, columns: int) -> Path:
    """CSV or Parquet, by extension, of at least `size` bytes."""
    random = np.random.default_rng(0)
    mixing = random.normal(size=(columns, FACTORS))
    schema = pa.schema([(f"x{column}", pa.float64()) for column in range(columns)])
    rows = int(min(10_000_000, size / 32) // columns) + 1
    with pa.OSFile(str(path), "wb") as file:
        if is_text := path.suffix == ".csv":
            writer = pyarrow.csv.CSVWriter(file, schema)
        else:
            writer = pyarrow.parquet.ParquetWriter(file, schema, use_dictionary=False)
        with writer:
            while file.tell() < size:
                values = mixing @ random.normal(size=(FACTORS, rows))
                values += random.normal(size=values.shape)
                writer.write_table(
                    pa.table(list(values.round(6) if is_text else values), schema=schema)
                )
    # Or else whoever runs first would pay for the disk, and the others would read from the cache.
    os.sync()
    with path.open("rb") as file:
        while file.read(2**24):
            pass
    return path
