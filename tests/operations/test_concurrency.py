"""`pytest --commands 16` runs this at full size."""

from itertools import pairwise

import pandas as pd
import pytest

from rankfold.registry import versions
from support import factor_table, finish, processes_in, saved, start

ROWS, NEW_ROWS = 2000, 500


@pytest.mark.slow
def test_commands_at_once_lose_nothing(project, request):
    commands = request.config.getoption("--commands", 4)
    saved(factor_table(rows=ROWS), "table.csv")
    first = [start("train", "table.csv", "--json") for _ in range(max(2, commands // 2))]
    first = [finish(process).json for process in first]
    assert sorted(result["version"] for result in first) == list(range(1, len(first) + 1))
    assert sum("first version" in result["promotion_reason"] for result in first) == 1

    kinds = (
        ["update", "update", "score", "promote", "update", "train", "update", "score"] * commands
    )[:commands]
    processes = [start(*words_for(kind, n)) for n, kind in enumerate(kinds)]
    for process in processes:
        finish(process)
    assert processes_in(project) == []

    stored = {version.number: version for version in versions.versions("rankfold")}
    assert len(stored) == len(first) + kinds.count("update") + kinds.count("train")
    # Replayed in order, each update continued the version that was champion just before it.
    promotions = sorted(
        (time, number)
        for number, version in stored.items()
        for time, event in version.history
        if event.startswith("Promoted")
    )
    order = [number for _, number in promotions]
    assert versions.aliases("rankfold") == {"champion": order[-1]}
    assert len(order) == len(stored) + kinds.count("promote")
    for before, number in pairwise(order):
        if stored[number].tags["origin"] != "train":
            assert stored[number].tags["origin"] == f"update of {before}"
            assert int(stored[number].tags["rows"]) == int(stored[before].tags["rows"]) + NEW_ROWS
    for n in (n for n, kind in enumerate(kinds) if kind == "score"):
        assert len(pd.read_csv(f"scored{n}.csv")) == ROWS


def words_for(kind, n):
    if kind == "update":
        return [kind, saved(factor_table(n + 1, NEW_ROWS), f"new{n}.csv")]
    if kind == "promote":
        return [kind, f"rankfold/{n // 8 + 1}"]
    return [kind, "table.csv", *(["-o", f"scored{n}.csv"] if kind == "score" else [])]
