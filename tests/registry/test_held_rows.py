import numpy as np
import pytest

from rankfold.registry.held_rows import HeldRows
from rankfold.tables.row_sketch import SIZE, RowSketch, mixed


def hashes(*spans):
    """Of the rows with these numbers."""
    return mixed(np.concatenate([np.arange(*span) for span in spans]).astype(np.uint64) + 1)


def holding(*tables):
    held = None
    for table in tables:
        held = HeldRows.of(RowSketch.of(table), held)
    return held


@pytest.mark.parametrize("n", [100, 2 * SIZE])
def test_the_old_rows_of_a_cumulative_export_are_found_at_any_size(n):
    held = holding(hashes((0, n)), hashes((n, 2 * n)))
    for table, expected in [
        (hashes((2 * n, 3 * n)), []),
        (hashes((0, n))[::-1], range(n)),
        (hashes((0, 2 * n + 7)), range(2 * n)),
        (hashes((0, 2 * n + 7))[::-1], range(7, 2 * n + 7)),
        (hashes((n, 3 * n)), range(n)),
    ]:
        overlap = held.overlap(table)
        assert (overlap.rows.tolist(), overlap.unknown_share) == (list(expected), 0)


def test_any_overlap_is_found_in_a_short_history_and_estimated_in_a_long_one():
    table = hashes((50, 150), (60, 61))
    assert holding(hashes((0, 100))).overlap(table).rows.tolist() == list(range(50))
    overlap = holding(hashes((0, 4 * SIZE))).overlap(hashes((3 * SIZE, 5 * SIZE)))
    assert not len(overlap.rows)
    assert overlap.unknown_share == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize("kinds", [16, 1000, 20_000])
def test_rows_that_repeat_by_chance_are_new(kinds):
    old, new = mixed(np.random.default_rng(0).integers(kinds, size=(2, 2000), dtype=np.uint64))
    assert not len(holding(old).overlap(new).rows)
    assert holding(old).overlap(np.r_[old, new]).rows.tolist() == list(range(2000))
