from rankfold.registry import versions
from support import factor_table, finish, processes_in, saved, start


def test_eight_first_trainings_at_once(project):
    saved(factor_table(), "table.csv")
    processes = [start("train", "table.csv", "--json") for _ in range(8)]
    results = [finish(process).json for process in processes]
    assert sorted(result["version"] for result in results) == list(range(1, 9))
    assert sum("no champion" in result["promotion_reason"] for result in results) == 1
    assert list(versions.aliases("rankfold")) == ["champion"]
    assert processes_in(project) == []
