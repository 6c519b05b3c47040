"""Input past these sizes is refused, since it would exhaust memory or disk before failing."""

from rankfold.core.stats.chunks import MOST_COLUMNS
from rankfold.errors import DataError

COLUMNS = 100_000
"""Each dense column is an Arrow array in every chunk, which costs time however few the rows."""
SPARSE_COLUMNS = MOST_COLUMNS
SPARSE_ROWS = 100_000_000
"""A file of a few bytes can declare any number of rows, and each takes memory."""
LINE_BYTES = 16 * 2**20
"""Far more than the widest table needs, so a longer line is no row."""
GRID_CELLS = 50_000_000
"""Of what cannot be streamed, such as a sheet: a few gigabytes as Python values."""
JSON_BYTES = 500 * 2**20
"""Of a JSON array, which is parsed whole and then takes about eight times as much."""
RAGGED_LINES = 100_000
"""They wait in memory for the quarantine, and so many mean that the file was misread."""
EXPANSION = 500
"""Real tables pack to between a third and a hundredth of their size."""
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
