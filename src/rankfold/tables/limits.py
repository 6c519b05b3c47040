"""Input past these sizes is refused, since it would exhaust memory or disk before failing."""

from rankfold.core.stats.chunks import MOST_COLUMNS
from rankfold.errors import DataError

COLUMNS = 100_000
SPARSE_COLUMNS = MOST_COLUMNS
SPARSE_ROWS = 100_000_000
LINE_BYTES = 16 * 2**20
GRID_CELLS = 50_000_000
"""Of a workbook's sheet or a transposed text file, which cannot be streamed."""
EXPANSION = 500
EXPANSION_FLOOR = 128 * 2**20
"""Any compressed file may expand to this many bytes, whatever its own size."""


def require_at_most(limit: int, found: int, unit: str, advice: str) -> None:
    if found > limit:
        raise DataError(f"It has {found:,} {unit}; the limit is {limit:,}. {advice}")


def check_columns(found: int, limit: int = COLUMNS) -> None:
    require_at_most(limit, found, "columns", "If its columns are samples, set input.transpose.")


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(EXPANSION_FLOOR, EXPANSION * packed):
        raise DataError(
            f"It expands to more than {EXPANSION} times its size, which is the limit. "
            "If it really is a table, unpack it first."
        )
