"""A plant's history and its daily files, through the command."""

import numpy as np
import pandas as pd

from rankfold.registry.runs import read_json
from simulated import Source
from support import saved


def test_a_plant_is_followed_from_file_to_file(rankfold):
    times = pd.date_range("2024-03-01", periods=1300, freq="10min")
    table = pd.DataFrame(Source(12, kind="in time order")(1300)).add_prefix("s").round(4)
    table = table.assign(when=times.strftime("%d/%m/%Y %H:%M"), target=120.4, state="on")
    table.loc[300:359, "s4"] += 6
    for stop in (slice(600, 649), slice(1250, 1269)):
        table.loc[stop, :"s11"], table.loc[stop, "state"] = 0, "off"
    history = saved(table[:1000][::-1], "history.csv")
    options = "--running", "state == on", "--exclude-period", "01/03/2024", "01/03/2024"
    trained = rankfold("train", history, *options, "--json").json
    assert trained["time_order"]
    excluded, stopped, upset = trained["periods"]
    assert excluded == "2024-03-01 00:00:00 to 2024-03-01 23:50:00 (excluded)"
    assert stopped.endswith("(not running)")
    assert "(upset in s4" in upset

    table.loc[1100:1219, "s7"] -= 2.5
    table.loc[1020:, "target"] = 120.41
    later = table[1000:].assign(s2="Bad Input")

    def score(rows, name):
        facts = rankfold("score", saved(rows, f"{name}.csv"), "-o", "out.csv", "--json").json
        return facts, pd.read_csv("out.csv")

    (first, start), (second, end) = score(later[:150], "first"), score(later[150:], "second")
    whole, output = score(later, "whole")
    pd.testing.assert_frame_equal(
        pd.concat([start, end], ignore_index=True), output, check_dtype=False
    )
    assert np.flatnonzero(output.alarm.isna()).tolist() == list(range(250, 270))
    assert output.bad_readings[100] == "s2 (dead)"

    assert [facts["events"] for facts in (first, second, whole)] == [1, 1, 1]
    assert first["new_events"][0].endswith("s7 low")
    assert first["changes"] == ["target changed from 120.4 to 120.41 in row 21"]
    assert second["new_events"] == second["changes"] == []
    [event] = read_json(whole["run_id"], "events.json")
    assert str(times[1084]) <= event["start"] <= str(times[1110])
    assert (event["columns"][0], event["directions"][0]) == ("s7", "low")
