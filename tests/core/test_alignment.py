import numpy as np
import pytest
from scipy.stats import ortho_group

from rankfold.core import training
from rankfold.core.fit.options import FitOptions
from rankfold.core.model.inputs import InputSchema
from rankfold.core.stability import alignment
from rankfold.engines import ArrayTable
from support import factor_table

FEATURES = np.random.default_rng(0).standard_normal((500, 4)) * [4, 3, 2, 1]


def fitted(table, k=3):
    numbers, options = table.drop(columns="label"), FitOptions(n_components=k)
    model = training.fit(ArrayTable(numbers.to_numpy()), InputSchema(tuple(numbers)), options).model
    return model, alignment.ordinary_rows(model, numbers.to_numpy())


def test_any_rotation_is_undone():
    turned = FEATURES @ ortho_group.rvs(4, random_state=1)
    np.testing.assert_allclose(turned @ alignment.rotation_onto(turned, FEATURES), FEATURES)


def test_flips_and_swaps_are_undone_and_an_extra_feature_goes_last():
    mixed = FEATURES[:, [2, 3, 0, 1]] * [-1, 1, 1, -1]
    np.testing.assert_allclose(mixed @ alignment.matching_onto(mixed, FEATURES[:, :3]), FEATURES)


def test_fewer_features_keep_their_counterparts_order():
    fewer = FEATURES[:, [1, 0]] * [-1, 1]
    np.testing.assert_allclose(fewer @ alignment.matching_onto(fewer, FEATURES), FEATURES[:, :2])


def test_agreement_sees_what_a_correlation_does_not():
    changed = FEATURES * [1, 1.5, 1, -1] + [0, 0, 1, 0]
    assert alignment.agreement(changed, FEATURES) == pytest.approx([1, 0.75, 0.75, 0], abs=0.03)


def test_nearly_equal_eigenvalues_need_the_rotation():
    # Two columns groups of equal size, so that scaling leaves the two eigenvalues equal.
    def table(seed):
        rng = np.random.default_rng(seed)
        values = np.repeat(rng.standard_normal((2000, 2)), 6, axis=1)
        frame = factor_table(rows=2000)
        frame.iloc[:, :12] = values + 0.3 * rng.standard_normal(values.shape)
        return frame

    old, _ = fitted(table(0), 2)
    matched, rotated = [], []
    for seed in range(1, 11):
        model, rows = fitted(table(seed), 2)
        new, target = model.transform(rows), old.transform(rows)
        matched.append(alignment.agreement(new @ alignment.matching_onto(new, target), target))
        aligned = model.rotated(alignment.rotation_onto(new, target))
        rotated.append(alignment.agreement(aligned.transform(rows), target))
    assert np.min(matched) < 0.9
    assert np.min(rotated) > 0.99


def test_columns_are_matched_by_name_and_a_poorer_model_has_the_larger_error():
    good, rows = fitted(factor_table())
    poor, _ = fitted(factor_table(1).iloc[:, ::-1], k=1)
    features = alignment.features_of(poor, rows, good.inputs)
    np.testing.assert_allclose(features, poor.transform(rows[:, ::-1]))
    error, poorer, _ = alignment.held_out_errors(good, poor, rows)
    assert 0 < error < poorer / 2


def test_wild_rows_are_not_compared_on():
    table = factor_table()
    table.iloc[5, 3] = 9999
    assert fitted(table)[1].max() < 100
