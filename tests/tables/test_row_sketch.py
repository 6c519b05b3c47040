import numpy as np
import pandas as pd
import pytest
import scipy.sparse

from rankfold.config.input import InputSettings
from rankfold.tables import open_table
from rankfold.tables.row_sketch import SIZE, RowSketch, column_weights, row_hashes
from support import saved

RANDOM = np.random.default_rng(0)


def sketch_of(values):
    return RowSketch.of(row_hashes(values, column_weights([*"abcdefghijkl"][: values.shape[1]])))


def test_it_depends_on_the_rows_alone(tmp_path):
    frame = pd.DataFrame(RANDOM.normal(size=(300, 3)).round(4), columns=[*"abc"])
    frame.loc[5, "b"] = np.nan
    frame["lot"] = RANDOM.choice(["x", "y"], 300)

    def opened(frame, name, **options):
        settings = InputSettings(keep=["lot"], **options)
        return open_table(str(saved(frame, tmp_path / name)), settings)

    first = opened(frame, "a.csv")
    in_chunks = opened(frame, "b.csv", chunk_mb=1e-3, memory_mb=0)
    reversed_ = opened(frame.astype({"a": "float32"}).iloc[::-1, ::-1], "c.parquet")
    for other in (in_chunks, reversed_):
        for name, array in first.row_sketch.to_arrays().items():
            np.testing.assert_array_equal(other.row_sketch.to_arrays()[name], array)
    assert first.fingerprint == in_chunks.fingerprint != opened(frame[::-1], "d.csv").fingerprint
    np.testing.assert_array_equal(first.row_hashes(), reversed_.row_hashes()[::-1])


def test_sparse_rows_hash_as_dense_ones():
    values = RANDOM.poisson(0.3, (50, 6)).astype(float)
    assert sketch_of(scipy.sparse.csr_array(values)).checksum == sketch_of(values).checksum


def test_it_is_bounded_and_estimates_the_shared_rows():
    values = RANDOM.integers(0, 1000, (4 * SIZE, 4)).astype(float)
    seen = sketch_of(values[:SIZE]).merge(sketch_of(values[SIZE : 3 * SIZE]))
    seen = RowSketch.from_arrays(seen.to_arrays())
    np.testing.assert_array_equal(seen.hashes, sketch_of(values[: 3 * SIZE]).hashes)
    assert (len(seen.hashes), seen.is_complete) == (SIZE, False)
    assert sketch_of(values).share_in(seen) == pytest.approx(0.75, abs=0.01)
    assert sketch_of(values[:100]).share_in(seen) == 1
    assert sketch_of(values[3 * SIZE :]).share_in(seen) == 0


@pytest.mark.parametrize("columns", [4, 12])
def test_rows_of_flags_that_repeat_by_chance_are_new(columns):
    old, new = RANDOM.integers(0, 2, (2, 3000, columns)).astype(float)
    assert sketch_of(new).share_in(sketch_of(old)) == 0
    assert sketch_of(old[::-1]).share_in(sketch_of(old)) == 1
