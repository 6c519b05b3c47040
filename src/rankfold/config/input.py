"""How a table is read, and which of its columns are features."""

import codecs
from pathlib import Path
from typing import Literal

from pydantic import Field, field_validator

from rankfold.config.columns import ColumnSettings

Format = Literal[
    "text", "excel", "parquet", "arrow", "delta", "jsonl", "npy", "npz", "mtx", "svmlight",
    "stata", "sas", "spss", "matlab", "arff",
]  # fmt: skip
CELL_BYTES = 8
"""A table's numbers are held as 64-bit floats."""
_MEGABYTE = 2**20


class InputSettings(ColumnSettings):
    """A setting left at None is found from the file. Patterns are names with `*` and `?`."""

    format: Format | None = Field(default=None, description="Overrides the file's extension.")
    encoding: str | None = Field(default=None, description="Of a text file, such as cp1252.")
    delimiter: str | None = Field(
        default=None,
        pattern=r"^[\t !#-~]$",
        description="One character, not the quote; a blank means runs of blanks.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="Settles numbers such as 1,234."
    )
    skip_rows: int | None = Field(default=None, ge=0, description="Rows above the header.")
    header_rows: int | None = Field(default=None, ge=0, le=5, description="Rows of column names.")
    first_line: int | None = Field(
        default=None, ge=1, description="The first line of data; the header is above it."
    )
    last_line: int | None = Field(default=None, ge=1, description="The last line of data.")
    quotes: bool | None = Field(
        default=None,
        description="True: a quoted cell may hold anything. False: a quote is a plain character.",
    )
    transpose: bool = Field(default=False, description="The file has one column for each sample.")
    sheet: str | None = Field(
        default=None, description="The sheet of a workbook, or the variable of a MATLAB file."
    )
    query: str | None = Field(
        default=None, description="The SQL to run when the source is a database."
    )

    pivot: bool | None = Field(
        default=None, description="The table has one row for each reading: time, tag, value."
    )
    pivot_columns: tuple[str, ...] = Field(
        default=(), description="The columns of the time, the tag, the value and any quality."
    )
    pivot_seconds: float | None = Field(
        default=None, ge=0, le=1e9, description="The time between rows; 0 gives each time a row."
    )
    good_quality: tuple[str, ...] = Field(
        default=(), description="The qualities of a good reading; any other makes a gap."
    )

    memory_mb: float = Field(default=384, ge=0, description="A larger table is streamed from disk.")
    # Under 32 MB, glibc reuses a chunk's memory and does not ask the kernel for it each time.
    chunk_mb: float = Field(
        default=24, gt=0, le=1024, description="Numbers that a worker holds at once."
    )
    spool: Path | None = Field(
        default=None, description="Folder for parsed text; a cluster's workers must see it too."
    )

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, name: str | None) -> str | None:
        try:
            return name and codecs.lookup(name).name
        except LookupError:
            raise ValueError(f"{name!r} is not an encoding; try utf-8, cp1252 or cp949") from None

    @field_validator("pivot_columns")
    @classmethod
    def _three_or_four(cls, columns: tuple[str, ...]) -> tuple[str, ...]:
        if len(columns) not in (0, 3, 4):
            raise ValueError(
                "name the time, the tag and the value, and the quality if there is one"
            )
        return columns

    @property
    def chunk_cells(self) -> int:
        return max(1, int(self.chunk_mb * _MEGABYTE) // CELL_BYTES)

    @property
    def memory_bytes(self) -> int:
        return int(self.memory_mb * _MEGABYTE)
