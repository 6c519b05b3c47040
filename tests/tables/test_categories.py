"""Categories, list columns and targets, as the command reads them."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from rankfold.config.input import InputSettings
from rankfold.core.model.inputs import InputSchema
from rankfold.core.model.inputs.categories import MOST_LEVELS
from rankfold.core.model.inputs.roles import Reason
from rankfold.errors import ConfigError, DataError
from rankfold.tables import open_table
from rankfold.validation import Rejected, check_batch, check_training
from support import saved

ROWS = 600
RANDOM = np.random.default_rng(0)
NUMBERS = pd.DataFrame(RANDOM.normal(size=(ROWS, 2)).round(3), columns=["a", "b"])
MIXED = NUMBERS.assign(
    colour=["red"] * 300 + ["blue"] * 200 + ["none"] * 95 + ["teal"] * 3 + [None] * 2,
    member=np.arange(ROWS) % 3 == 0,
    store=RANDOM.choice([7, 12, 40], ROWS, p=[0.2, 0.5, 0.3]),
    user_id=RANDOM.choice(["u1", "u2"], ROWS),
    note=[f"seen {row} times" for row in range(ROWS)],
)


@pytest.fixture
def read(tmp_path):
    def opened(frame, name="t.csv", layout=None, target=None, **options):
        path = str(saved(frame, tmp_path / name))
        reserved = {"target": target} if target else {}
        return open_table(path, InputSettings(**options), layout=layout, reserved=reserved)

    return opened


def values_of(table):
    return np.vstack(table.numbers.map_merge(lambda chunk: [chunk.values], list.__add__, ""))


def test_categories_are_offered_until_they_are_asked_for(read):
    table = read(MIXED)
    assert table.features == ("a", "b", "store")
    assert table.advice == (
        "'colour', 'member' could be used as categories: "
        "add --category colour for one, or --categories for all.",
    )
    assert read(MIXED, category=["store"]).inputs.levels == {"store": ("12", "40", "7")}
    assert list(read(MIXED, categories=True, keep=["member"]).inputs.levels) == ["colour"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
@pytest.mark.parametrize("memory_mb", [0, 100])
def test_every_route_gives_the_same_codes(read, name, memory_mb):
    table = read(MIXED, name, categories=True, memory_mb=memory_mb, chunk_mb=0.004)
    assert table.inputs.levels == {"colour": ("red", "blue", "none"), "member": ("false", "true")}
    assert table.reasons == {"user_id": Reason.ID, "note": Reason.FREE_TEXT}
    assert (table.resident is None) == (memory_mb == 0)
    values = values_of(table)
    assert_array_equal(values[:, 2], [0] * 300 + [1] * 200 + [2] * 95 + [3] * 3 + [np.nan] * 2)
    assert_array_equal(values[:, 3], MIXED.member)
    assert table.profile.gaps.count.tolist() == [0, 0, 2, 0, 0]
    assert not check_training(table).result.problems


def test_a_label_does_not_depend_on_how_a_batch_types_it(read):
    layout = read(MIXED, categories=True, category=["store"], missing_values=[-1]).layout
    batch = MIXED[:4].assign(
        colour=[" blue", "lilac", "NA", "red"], member=[1, 0, 1, 0], store=[7.0, np.nan, -1, 8]
    )
    expected = [[1, 1, 2], [3, 0, np.nan], [np.nan, 1, np.nan], [0, 0, 3]]
    for name in ("b.csv", "b.parquet"):
        assert_array_equal(values_of(read(batch, name, layout))[:, 2:], expected)
    values = layout.inputs.values_of(batch, np.ones(5, bool))
    assert_array_equal(values[:, 2:], expected)
    again = layout.inputs.frame_of(values)
    assert again.colour.tolist()[:2] == ["blue", "(other)"]
    assert_array_equal(layout.inputs.values_of(again, np.ones(5, bool)), values)


def test_levels_are_bounded():
    frame = pd.DataFrame({"town": [f"t{row % 500}" for row in range(5000)]})
    inputs = InputSchema.infer(frame)
    assert len(inputs.levels["town"]) == MOST_LEVELS
    assert (inputs.values_of(frame, np.ones(1, bool)) == MOST_LEVELS).sum() == 4000


def test_declared_types_are_believed(read, tmp_path):
    frame = NUMBERS.assign(region=pd.Categorical(RANDOM.choice(["1", "2", "3"], ROWS)))
    frame.set_index(NUMBERS.a.rename("depth")).to_parquet(tmp_path / "indexed.parquet")
    table = open_table(str(tmp_path / "indexed.parquet"))
    assert table.reasons == {"region": Reason.CATEGORY, "depth": Reason.DECLARED}
    assert table.output_types["region"] == pa.string()
    assert values_of(read(frame, "t.parquet", numeric=["region"]))[:, 2].max() == 3


def test_a_forgotten_label_is_named(read):
    flags = MIXED.member.astype(int)
    assert read(NUMBERS.assign(failed=flags)).likely_labels == ("failed",)
    assert read(NUMBERS.rename(columns={"a": "Target"})).likely_labels == ("Target",)
    assert "--target 'Pass or fail'" in read(NUMBERS.assign(**{"Pass or fail": flags})).advice[0]
    assert not read(NUMBERS.assign(failed=flags), keep=["failed"]).advice
    assert not read(NUMBERS.rename(columns={"a": "x", "b": "y"})).likely_labels
    assert not read(NUMBERS.assign(**dict.fromkeys("pqrst", flags))).likely_labels


def test_a_target_is_amounts_or_classes(read):
    frame = MIXED.assign(price=[f"${1000 + row:,}" if row else "" for row in range(ROWS)])
    table = read(frame, target="PRICE")
    assert "price" in table.carried
    assert "colour" in table.features
    assert_array_equal(table.target("price"), [np.nan, *range(1001, 1000 + ROWS)])
    assert read(frame, target="store").layout.classes == ("12", "40", "7")

    layout = read(MIXED, target="colour").layout
    assert layout.classes == ("blue", "none", "red", "teal")
    assert read(MIXED[-3:], layout=layout).target("colour").tolist() == [3, -1, -1]
    assert not read(MIXED.drop(columns="colour"), layout=layout).absent
    with pytest.raises(DataError, match="'pink', a class that training did not have"):
        read(MIXED.assign(colour="pink"), layout=layout).target("colour")
    with pytest.raises(DataError, match="seldom repeats"):
        read(MIXED, target="note")
    with pytest.raises(ConfigError, match=r"^target names 'color'.*did you mean 'colour'"):
        read(MIXED, target="color")


VECTORS = RANDOM.normal(size=(40, 6)).astype(np.float32)


@pytest.mark.parametrize(
    "kind", [pa.list_(pa.float32()), pa.list_(pa.float32(), 6), pa.large_list(pa.float64())]
)
def test_a_list_column_is_a_block_of_features(tmp_path, kind):
    cells = [None if row == 3 else each.tolist() for row, each in enumerate(VECTORS)]
    tokens = [list(range(row)) for row in range(40)]
    arrow = pa.table({"v": pa.array(cells, kind), "tokens": tokens, "w": NUMBERS.a[:40]})
    with pa.ipc.new_file(tmp_path / "t.arrow", arrow.schema) as writer:
        writer.write_table(arrow)
    expected = np.c_[VECTORS, NUMBERS.a[:40]]
    expected[3, :6] = np.nan

    table = open_table(str(tmp_path / "t.arrow"), InputSettings(chunk_mb=0.004, memory_mb=0))
    assert table.inputs.sources == (*["v"] * 6, "w")
    assert (table.features[0], table.reasons) == ("v[0]", {"tokens": Reason.OTHER_TYPE})
    assert table.is_single_precision == (kind.value_type == pa.float32())
    assert_array_equal(values_of(table), expected)
    for frame in (arrow.to_pandas(), arrow.to_pandas(types_mapper=pd.ArrowDtype)):
        inputs = InputSchema.infer(frame)
        assert inputs.columns == table.features
        assert_array_equal(inputs.values_of(frame, np.ones(7, bool)), expected)


def test_single_precision_stays_single():
    frame = pd.DataFrame({"v": list(VECTORS), "kind": ["a", "b"] * 20})
    for each in (frame, frame[["v"]], pd.DataFrame(VECTORS)):
        inputs = InputSchema.infer(each)
        assert inputs.values_of(each, np.ones(len(inputs.columns), bool)).dtype == np.float32


def test_a_list_of_another_length_is_reported_once(tmp_path):
    def opened(cells, layout=None):
        pq.write_table(pa.table({"v": cells}), tmp_path / "t.parquet")
        return open_table(str(tmp_path / "t.parquet"), InputSettings(memory_mb=0), layout=layout)

    contract = check_training(opened(VECTORS.tolist())).contract
    cells = [*VECTORS[:9].tolist(), [1.0, 2.0]]
    with pytest.raises(Rejected) as caught:
        check_batch(opened(cells, contract.layout), contract)
    assert [(each.column, each.first_row) for each in caught.value.result.problems] == [("v", 10)]
    with pytest.raises(ValueError, match="'v' holds no list of 6 numbers at position 9"):
        contract.layout.inputs.values_of(pd.DataFrame({"v": cells}), np.ones(6, bool))


def test_a_lone_leftover_number_is_refused(read):
    frame = pd.DataFrame({"w": NUMBERS.a[:40], "v": [str(each.tolist()) for each in VECTORS]})
    with pytest.raises(DataError, match=r"only 'w' was read as numbers.*--include w"):
        read(frame)
    assert read(frame, include=["w"]).features == ("w",)
