"""One reader for each format. Each is imported only when a file needs it."""

from collections.abc import Sequence

from rankfold.config.input import InputSettings
from rankfold.errors import ConfigError
from rankfold.tables.readers.source import Source
from rankfold.tables.sources.files import File


def read(file: File, settings: InputSettings, known: Sequence[str]) -> Source:
    """Open a dense table. `known` are the names to expect, which help to find a header."""
    kind = settings.format or file.format
    if kind == "text":
        from rankfold.tables.readers.text import read_text

        return read_text(file, settings, known)
    if kind == "excel":
        from rankfold.tables.readers.excel import read_excel

        return read_excel(file, settings, known)
    if kind == "npy":
        from rankfold.tables.readers.arrays import read_npy

        return read_npy(file, settings)
    if settings.transpose:
        raise ConfigError(f"input.transpose does not apply to {kind}, whose columns are named.")
    if kind == "jsonl":
        from rankfold.tables.readers.jsonl import read_jsonl

        return read_jsonl(file, settings)
    from rankfold.tables.readers.columnar import read_arrow, read_parquet

    return (read_parquet if kind == "parquet" else read_arrow)(file, settings)
