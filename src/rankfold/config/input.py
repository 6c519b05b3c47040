"""How a table is read, and which of its columns are features."""

import codecs
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

Format = Literal["text", "excel", "parquet", "arrow", "jsonl", "npy", "npz", "mtx"]
DecimalMark = Literal[".", ","]


class InputSettings(BaseModel):
    """A setting left at None is found from the file. Patterns are names with `*` and `?`."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    keep: tuple[str, ...] = Field(
        default=(), description="Columns carried to the output, not features."
    )
    include: tuple[str, ...] = Field(
        default=(), description="If given, only these can be features."
    )
    exclude: tuple[str, ...] = Field(default=(), description="Columns neither used nor carried.")
    numeric: tuple[str, ...] = Field(
        default=(),
        description="Columns that are features although they look like ids or hold a code.",
    )
    missing_values: tuple[str, ...] = Field(
        default=(), description="Numbers and words that mean a gap, besides the usual spellings."
    )

    format: Format | None = Field(default=None, description="Overrides the file's extension.")
    encoding: str | None = Field(default=None, description="Of a text file, such as cp1252.")
    delimiter: str | None = Field(
        default=None,
        pattern=r"^[\t -~]$",
        description="One character; a blank means runs of blanks.",
    )
    decimal: DecimalMark | None = Field(default=None, description="Settles numbers such as 1,234.")
    skip_rows: int | None = Field(default=None, ge=0, description="Rows above the header.")
    header_rows: int | None = Field(default=None, ge=0, le=5, description="Rows of column names.")
    transpose: bool = Field(default=False, description="The file has one column for each sample.")
    sheet: str | None = Field(default=None, description="The sheet of a workbook.")
    query: str | None = Field(
        default=None, description="The SQL to run when the source is a database."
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

    @property
    def chunk_cells(self) -> int:
        return max(1, int(self.chunk_mb * 2**20) // 8)
