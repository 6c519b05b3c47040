import json
import pickle
from datetime import date
from operator import add

import great_expectations as gx
import numpy as np
import pandas as pd
import pytest

from rankfold.config.input import InputSettings
from rankfold.config.validation import ValidationSettings
from rankfold.errors import ConfigError
from rankfold.tables import open_table, write_scored
from rankfold.validation import Contract, Rejected, check_batch, check_training

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(RANDOM.normal(50, 5, (200, 3)).round(2), columns=["temp", "flow", "load"])
FRAME = FRAME.assign(level=1.0, tag=[f"r{n}" for n in range(200)])
BELOW_90 = {
    "type": "expect_column_values_to_be_between",
    "kwargs": {"column": "TEMP", "max_value": 90},
}


def with_cells(column, cells, frame=FRAME):
    changed = frame.astype({column: object})
    changed.loc[list(cells), column] = list(cells.values())
    return changed


@pytest.fixture
def check(tmp_path):
    def checked(frame, contract=None, reading=None, in_time_order=False, **options):
        frame.to_csv(tmp_path / "t.csv", index=False)
        reading = InputSettings(chunk_mb=2e-3, **(reading or {}))
        table = open_table(str(tmp_path / "t.csv"), reading, layout=contract and contract.layout)
        settings = ValidationSettings(**options)
        if contract:
            return check_batch(table, contract, settings, in_time_order)
        return check_training(table, settings)

    return checked


@pytest.fixture
def contract(check):
    return Contract.from_json(check(FRAME).contract.to_json())


def rejection(check, *arguments, **options):
    with pytest.raises(Rejected) as caught:
        check(*arguments, **options)
    return [
        (each.column, each.problem, each.count, each.first_row)
        for each in pickle.loads(pickle.dumps(caught.value)).result.problems
        if each.rejects
    ]


def test_the_stored_suite_is_what_decides(check, contract):
    suite = json.loads(contract.to_json())
    assert len(gx.ExpectationSuite(**suite).expectations) == len(contract.rules)
    batch = FRAME.drop(columns="flow")
    assert rejection(check, batch, contract)
    suite["expectations"][0]["severity"] = "warning"
    assert check(batch, Contract.from_json(json.dumps(suite))).result.warnings


@pytest.mark.parametrize(
    ("batch", "expected"),
    [
        (
            FRAME.rename(columns={"flow": "flwo"}),
            ("flow", "column is missing (did you mean 'flwo'?)", None, None),
        ),
        (
            with_cells("temp", {150: "hot", 170: "?!"}),
            ("temp", "text among numbers: 'hot'", 2, 151),
        ),
        (with_cells("load", {3: -np.inf}), ("load", "infinity", 1, 4)),
        (FRAME.assign(load=np.nan), ("load", "column has gone empty", 200, 1)),
    ],
)
def test_broken_structure_rejects_a_batch(check, contract, batch, expected):
    assert rejection(check, batch, contract) == [expected]


def test_the_message_is_a_short_table(check):
    with pytest.raises(Rejected) as caught:
        check(with_cells("temp", {150: "hot"}))
    assert str(caught.value).splitlines()[1:3] == [
        "column  problem                    count  first row",
        "temp    text among numbers: 'hot'      1        151",
    ]


def test_unusual_values_pass_with_a_warning(check, contract):
    batch = with_cells(
        "flow", dict.fromkeys(range(9, 99)), with_cells("temp", {120: 500, 190: 600})
    )
    warnings = check(batch, contract).result.warnings
    found = [(each.column, each.count, each.first_row) for each in warnings]
    assert found == [("flow", 90, 10), ("temp", 2, 121)]


def test_what_the_model_can_do_without_passes(check, contract):
    assert not check(FRAME.drop(columns=["level", "tag"]), contract).result.problems
    assert not check(FRAME[:1].assign(load=np.nan), contract).result.problems
    assert check(FRAME.drop(columns="load"), contract.requiring(["temp", "flow"])).result.passed
    outage = with_cells("load", dict.fromkeys(range(60)))
    assert check(outage[:50], check(outage).contract).result.passed


def test_a_code_in_the_tail_must_be_declared(check):
    coded = with_cells("flow", dict.fromkeys(range(130, 140), -200))
    assert rejection(check, coded) == [
        ("flow", "-200 looks like a code for a missing value", 10, 131)
    ]
    assert check(coded, reading={"numeric": ["flow"]}).dataset.profile.low[1] == -200
    contract = check(coded, reading={"missing_values": [-200]}).contract
    assert check(coded, contract).dataset.profile.gaps.count[1] == 10
    assert "9999" in check(with_cells("flow", {5: 9999})).result.table()


def test_values_that_only_resemble_a_code_pass(check):
    frame = FRAME.assign(
        sign=RANDOM.integers(-1, 2, 200),
        capped=RANDOM.integers(0, 130, 200).clip(max=99),
        switch=RANDOM.choice([0, 999], 200),
    )
    assert not check(frame).result.problems


def test_an_unlabelled_row_of_totals_is_no_sample(check):
    totals = pd.DataFrame([FRAME.drop(columns="tag").sum()]).assign(tag="r200")
    assert rejection(check, pd.concat([FRAME, totals]))[0][2:] == (1, 201)


def test_own_expectations_stay_with_the_contract(check):
    unique = {"type": "expect_column_values_to_be_unique", "kwargs": {"column": "tag"}}
    contract = Contract.from_json(check(FRAME, expectations=[BELOW_90, unique]).contract.to_json())
    batch = with_cells("tag", {199: "r0"}, with_cells("temp", {77: 95}))
    found = {(column, count, row) for column, _, count, row in rejection(check, batch, contract)}
    assert found == {("temp", 1, 78), ("tag", 2, 1)}


@pytest.mark.parametrize(
    ("kind", "kwargs", "holds"),
    [
        ("column_mean_to_be_between", {"column": "temp", "min_value": 60}, False),
        (
            "column_pair_values_a_to_be_greater_than_b",
            {"column_A": "flow", "column_B": "level"},
            True,
        ),
        ("column_pair_values_to_be_equal", {"column_A": "flow", "column_B": "load"}, False),
        ("column_values_to_be_between", {"column": "temp", "max_value": 60, "mostly": 0.9}, True),
        ("column_values_to_match_regex", {"column": "tag", "regex": r"^r\d+$"}, True),
        ("column_values_to_not_be_null", {"column": "nowhere"}, False),
        ("column_values_to_be_between", {"column": "tag", "max_value": 1}, False),
        ("table_row_count_to_be_between", {"min_value": 200}, True),
        ("table_row_count_to_be_between", {"min_value": 201}, False),
        ("table_columns_to_match_ordered_list", {"column_list": list(FRAME)}, True),
        (
            "column_values_to_be_between",
            {
                "column": "temp",
                "max_value": 0,
                "row_condition": "flow > 999",
                "condition_parser": "pandas",
            },
            True,
        ),
    ],
)
def test_kinds_of_expectation(check, kind, kwargs, holds):
    expectation = {"type": f"expect_{kind}", "kwargs": kwargs, "severity": "warning"}
    assert len(check(FRAME, expectations=[expectation]).result.warnings) == (not holds)


def test_a_wrong_expectation_is_a_wrong_setting(check):
    with pytest.raises(ConfigError, match="Did you mean expect_column_values_to_be_unique"):
        check(FRAME, expectations=[{"type": "expect_column_values_unique"}])
    with pytest.raises(ConfigError, match="maximum"):
        check(FRAME, expectations=[{**BELOW_90, "kwargs": {"column": "temp", "maximum": 1}}])


@pytest.mark.parametrize("memory_mb", [0, 100])
def test_quarantine_accounts_for_every_row(check, contract, tmp_path, memory_mb):
    batch = with_cells("flow", {0: "=oops", 150: np.inf, 160: 900}, with_cells("temp", {77: 95}))
    options = {"expectations": [BELOW_90], "quarantine": tmp_path / "bad.csv"}
    checked = check(batch, contract, {"memory_mb": memory_mb}, **options)
    write_scored(checked.dataset, tmp_path / "out.csv", lambda c: ({"t": c.values[:, 0]}, 0), add)
    good, bad = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(tmp_path / "bad.csv")

    assert (checked.result.rows, checked.result.quarantined, checked.dataset.rows) == (200, 3, 197)
    assert good.to_numpy().tolist() == FRAME.drop([0, 77, 150])[["tag", "temp"]].to_numpy().tolist()
    assert (bad.tag.tolist(), bad.quarantine_row.tolist()) == (["r0", "r77", "r150"], [1, 78, 151])
    assert bad.flow.tolist() == ["'=oops", str(FRAME.flow[77]), "inf"]
    assert [reason.split()[0] for reason in bad.quarantine_reason] == ["flow", "temp", "flow"]
    assert [each.first_row for each in checked.result.warnings] == [161]
    twice = checked.dataset.without(np.array([1]))
    assert twice.row_numbers(np.array([0, 1, 74, 75, 195])).tolist() == [2, 4, 77, 79, 200]
    check(FRAME, contract, **options)
    assert pd.read_csv(tmp_path / "bad.csv").empty


def test_quarantine_does_not_hide_broken_structure(check, contract, tmp_path):
    for batch in (FRAME.assign(flow="off"), with_cells("temp", {1: "x"}).drop(columns="flow")):
        assert rejection(check, batch, contract, quarantine=tmp_path / "bad.csv")
    assert not (tmp_path / "bad.csv").exists()


def test_ragged_lines_join_the_bad_rows(contract, tmp_path):
    lines = with_cells("flow", {5: "off"}).to_csv(index=False).splitlines()
    lines[20:20] = ["1.5,2.5,cut"]
    (tmp_path / "t.csv").write_text("\n".join(lines))
    table = open_table(str(tmp_path / "t.csv"), layout=contract.layout, keep_ragged=True)
    result = check_batch(table, contract, ValidationSettings(quarantine=tmp_path / "b.csv")).result
    bad = pd.read_csv(tmp_path / "b.csv")
    assert (result.rows, result.quarantined) == (201, 2)
    assert bad.quarantine_row.fillna(0).tolist() == [6, 0]
    assert bad.quarantine_reason[1].startswith("line 21 ")
    assert bad.quarantine_reason[1].endswith("1.5,2.5,cut")


@pytest.mark.parametrize("code", [-7999, -6999, -9998])
def test_a_code_that_fills_most_of_a_column(check, code):
    coded = with_cells("flow", dict.fromkeys(range(20, 200), code))
    assert rejection(check, coded) == [
        ("flow", f"{code} looks like a code for a missing value", 180, 21)
    ]


def test_a_top_code_is_no_reason_to_reject_either_half(check):
    gains = np.where(np.arange(200) % 10, 0, RANDOM.lognormal(8.3, 0.7, 200).round())
    gains[[0, 100]] = 27_000, 41_000
    gains[[1, 2, 3, 4, 101]] = 99_999
    for half in (slice(100), slice(100, None)):
        warnings = check(FRAME.assign(gain=gains)[half]).result.warnings
        assert [each.problem for each in warnings] == ["99999 may be a code for a missing value"]
    ages = np.where(np.arange(200) % 20, RANDOM.integers(18, 101, 200), 999)
    assert rejection(check, FRAME.assign(age=ages))


@pytest.mark.parametrize("rows", [slice(150, None), slice(2000, None)])
def test_a_decimal_separator_that_changes_is_refused_at_its_row(check, rows):
    long = pd.DataFrame(RANDOM.uniform(10, 30, (2100, 2)), columns=["a", "b"]).map("{:.3f}".format)
    long.loc[0, "a"] = "0.512"
    contract = check(long).contract
    changed = long.copy()
    changed.iloc[rows, 0] = changed.a[rows].str.replace(".", ",")
    cell = changed.a[rows.start]
    expected = ("a", f"the decimal separator changes: {cell!r}", 2100 - rows.start, rows.start + 1)
    assert rejection(check, changed) == [expected]
    assert rejection(check, changed[rows], contract)[0][1] == expected[1]


def expecting(kind, column, **kwargs):
    return {"type": f"expect_column_values_to_{kind}", "kwargs": {"column": column, **kwargs}}


def test_carried_columns_have_the_types_of_the_contract(check):
    frame = FRAME.assign(
        grade=["1", "2", "A", "A", "A"] * 40,
        id=np.arange(200) * 7 % 200 + 100,
        day=pd.date_range("2024-01-01", periods=200).strftime("%Y-%m-%d"),
        ok=[True, False] * 100,
    )
    expectations = [
        expecting("be_in_set", "grade", value_set=[1, 2, "A"]),
        expecting("match_regex", "id", regex=r"^\d{3}$"),
        expecting("be_between", "id", min_value=100),
        expecting("be_between", "day", min_value=date(2024, 1, 1)),
        expecting("match_strftime_format", "day", strftime_format="%Y-%m-%d"),
        expecting("be_in_set", "ok", value_set=[True, False]),
    ]
    trained = check(frame, expectations=expectations)
    contract = Contract.from_json(trained.contract.to_json())
    batch = frame[frame.grade != "A"].reset_index(drop=True)
    batch = check(batch.assign(id=batch.id.mask(batch.index == 3)), contract)
    assert not batch.result.problems
    assert batch.dataset.output_types == trained.dataset.output_types

    wrong = with_cells("day", {4: "2023-12-31"}, with_cells("id", {9: "x17"}, frame))
    found = {(column, row) for column, _, _, row in rejection(check, wrong, contract)}
    assert found == {("day", 5), ("id", 10)}


def test_a_category_is_checked_by_its_labels(check):
    frame = FRAME.assign(site=["north", "south"] * 100)
    known = expecting("be_in_set", "site", value_set=["north", "south", "east"])
    contract = check(frame, reading={"categories": True}, expectations=[known]).contract
    (warning,) = check(with_cells("site", {7: "east"}, frame), contract).result.warnings
    assert (warning.column, warning.count, warning.first_row) == ("site", 1, 8)
    assert rejection(check, with_cells("site", {7: "west"}, frame), contract)[0][2:] == (1, 8)
    assert rejection(check, FRAME, contract)[0][:2] == ("site", "column is missing")


def test_a_plant_is_scored_without_a_tenth_of_its_sensors(check):
    plant = pd.DataFrame(RANDOM.normal(size=(60, 30)).round(2)).add_prefix("s")
    contract = check(plant, expectations=[expecting("not_be_null", "s0")]).contract
    batch = with_cells("s3", {8: "I/O Timeout"}, plant.assign(s0=np.nan, s1="Bad Input"))
    batch = batch.drop(columns="s2")
    assert len(rejection(check, batch, contract)) == 5

    for asked in ({"in_time_order": True}, {"max_dead_sensors": 0.1}):
        checked = check(batch, contract, **asked)
        assert checked.result.dead_sensors == ("s0", "s1", "s2")
        assert [each.column for each in checked.result.warnings] == ["s0", "s1", "s2", "s3"]
        gaps = np.isnan(checked.dataset.numbers.resident).sum(axis=0)
        assert gaps.tolist() == [60, 60, 60, 1] + [0] * 26
    found = rejection(check, batch.assign(s9="Scan Off"), contract, in_time_order=True)
    assert found[0][1] == "4 of 30 columns give no numbers"

    inputs, needed = contract.layout.inputs, np.ones(30, bool)
    np.testing.assert_array_equal(inputs.values_of(batch, needed, 0.1), checked.dataset.resident)
    with pytest.raises(ValueError, match="'Bad Input'"):
        inputs.values_of(batch.assign(s8="Scan Off", s9="Scan Off"), needed, 0.1)


def test_a_batch_is_scored_without_the_columns_that_it_excludes(check):
    frame = FRAME.assign(site=["north", "south"] * 100)
    contract = check(frame, reading={"categories": True}, expectations=[BELOW_90]).contract
    for batch in (frame.assign(temp="off"), frame.drop(columns="temp")):
        checked = check(batch, contract, {"exclude": ["temp", "level", "site"]})
        assert not checked.result.problems
        assert np.isnan(checked.dataset.resident).mean(axis=0).tolist() == [1, 0, 0, 1, 1]
    with pytest.raises(ConfigError, match="leaves none"):
        check(frame, contract, {"exclude": ["*"]})
