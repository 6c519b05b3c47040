import numpy as np
import pytest

from rankfold import Reducer
from simulated import Source

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
NORMAL_IQR = 1.3489795


@pytest.mark.parametrize(
    ("scaling", "kind", "rows"),
    [
        ("robust", "gaussian", 600),
        ("standard", "gaussian", 600),
        ("none", "gaussian", 600),
        ("standard", "in time order", 2000),
    ],
)
@pytest.mark.slow
def test_intervals_cover_the_truth(scaling, kind, rows):
    source = Source(16, 3, noise=0.7, kind=kind, seed=4)
    deviations = np.sqrt(source.covariance.diagonal())
    scales = {"robust": NORMAL_IQR * deviations, "standard": deviations, "none": np.ones(16)}[
        scaling
    ]
    values, vectors = np.linalg.eigh(source.covariance / np.outer(scales, scales))
    values, vectors = values[:-4:-1], vectors[:, :-4:-1].T
    loadings, variances = [], []
    for _ in range(100):
        table = source(rows)
        reducer = Reducer(3, scaling=scaling).fit(table)
        found = reducer.bootstrap(table)
        truth = vectors * np.sign((vectors * reducer.components_).sum(axis=1, keepdims=True))
        loadings.append((found.loading_low <= truth) & (truth <= found.loading_high))
        variances.append((found.variance_low <= values) & (values <= found.variance_high))
    assert 0.90 <= np.mean(loadings) <= 0.98
    assert 0.90 <= np.mean(variances) <= 0.98


def test_components_of_equal_variance_are_called_interchangeable():
    rng = np.random.default_rng(1)
    axes = np.linalg.qr(rng.normal(size=(12, 3)))[0].T
    expected = {
        3: ("stable", "interchangeable with pc3", "interchangeable with pc2"),
        2: ("stable", "interchangeable with a dropped component"),
    }
    right = []
    for k in [2, 3] * 20:
        table = rng.normal(size=(800, 3)) * [5, 2, 2] @ axes + 0.3 * rng.normal(size=(800, 12))
        right.append(Reducer(k, scaling="none").fit(table).bootstrap(table).verdicts == expected[k])
    assert np.mean(right) >= 0.85  # one sample in twenty parts the two by chance


def test_intervals_narrow_with_rows_beyond_the_sample():
    def width(rows):
        table = Source(8, 2)(rows)
        found = Reducer(2).fit(table).bootstrap(table)
        return np.mean(found.loading_high - found.loading_low)

    assert width(5_000) / width(320_000) == pytest.approx(8, rel=0.25)


@pytest.mark.slow
def test_a_model_just_past_the_components_that_are_assessed():
    table = Source(160)(400)
    assert Reducer(152).fit(table).bootstrap(table).verdicts[150:] == ("not assessed",) * 2
