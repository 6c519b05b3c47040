import pickle
from dataclasses import replace

import numpy as np
import pytest
from scipy.sparse import csr_array

from rankfold.core.model.monitor import Diagnosis
from rankfold.core.monitoring.trace import SPANS, TRACED, WORST_ROWS, Trace
from rankfold.core.stats.chunks import Chunk
from report_facts import planted, trace_of, training_of


@pytest.fixture(scope="module")
def model():
    return training_of(planted(1000, 8)).fit.model


@pytest.mark.parametrize("chunk_rows", [97, 4_001, 10_000])
def test_any_chunking_gives_what_the_whole_batch_gives(model, chunk_rows):
    values = planted(10_000, 8, seed=1)
    values[2_000:2_012] = np.nan  # two whole spans of five rows, and part of a third
    scored, trace = model.monitor.diagnose(values), trace_of(model, values, chunk_rows)

    for index, name in enumerate(TRACED):
        spans = np.delete(getattr(scored, name).reshape(SPANS, 5), [400, 401], axis=0)
        peaks = trace.peaks(index)
        np.testing.assert_allclose(peaks.statistics[:, index], np.nanmax(spans, axis=1))
        np.testing.assert_allclose(
            peaks.statistics[:, index], getattr(scored, name)[peaks.positions]
        )
        np.testing.assert_allclose(trace.typical(index), np.exp(np.nanmean(np.log(spans), axis=1)))
    ratios = np.maximum(
        scored.t2 / model.monitor.limits.t2, scored.distance / model.monitor.limits.distance
    )
    worst = sorted(np.flatnonzero(scored.alarm), key=lambda row: -ratios[row])[:WORST_ROWS]
    assert trace.worst().positions.tolist() == worst
    assert trace.alarms == trace.blamed.sum() == scored.alarm.sum()
    assert trace.span_rows.sum() == 10_000 - 12


def test_spikes_survive_ten_million_rows_in_a_bounded_summary(model):
    rows, step, spikes = 10_000_000, 250_000, [0, 3_333_333, 3_333_334, 9_999_999]
    rng, trace = np.random.default_rng(0), None
    values, causes = np.zeros((step, 8)), np.full((step, 3), -1)
    for start in range(0, rows, step):
        t2 = rng.random(step)
        t2[[at - start for at in spikes if start <= at < start + step]] = 1e6
        scored = Diagnosis(t2, t2, t2, t2, np.where(t2 > 1, 0, -1), causes, causes, causes[:, 0])
        part = Trace.of(model, Chunk(start, values), scored, rows)
        trace = trace.merged(part) if trace else part

    assert trace.worst().positions.tolist() == spikes
    assert {0, 3_333_333, 9_999_999} <= set(trace.peaks(0).positions)
    assert len(pickle.dumps(trace)) < 1_000_000


@pytest.mark.parametrize("kind", [np.asarray, csr_array])
def test_the_worst_row_keeps_the_cell_to_blame(model, kind):
    values = planted(300, 8, seed=1)
    values[123, 5] = 77.0
    worst = trace_of(model, kind(values), 100).worst()
    assert (worst.positions[0], worst.causes[0, 0], worst.cells[0, 0]) == (123, 5, 77.0)


def test_textbook_limits_rank_rows_by_q(model):
    limits = replace(model.monitor.limits, t2=1e9, distance=np.inf)
    textbook = replace(model, monitor=replace(model.monitor, limits=limits))
    values = planted(3_000, 8, seed=1)
    assert (
        trace_of(textbook, values).worst().positions[0]
        == textbook.monitor.diagnose(values).q.argmax()
    )


def test_a_chunk_with_nothing_observed_adds_nothing(model):
    values = planted(200, 8, seed=1)
    values[:100] = np.nan
    assert trace_of(model, values, 100).peaks(0).positions.tolist() == list(range(100, 200))
