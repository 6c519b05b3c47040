from pathlib import Path

import pandas as pd
import pytest
import yaml

from rankfold.errors import DataError
from rankfold.flows.new_rows import work_through_new_rows
from rankfold.registry import watermarks
from rankfold.runtime.servers import connected
from support import factor_table, prefect_records, saved


@pytest.mark.parametrize("into", ["folder", "database"])
def test_each_row_is_scored_once_through_faults_and_late_rows(
    rankfold, prefect_api, postgres_url, monkeypatch, into
):
    # Four rows share each time, so that a look can fall between them.
    times = pd.Timestamp("2030-01-01") + pd.to_timedelta(pd.RangeIndex(600) // 4, "min")
    table = factor_table().assign(at=times, label=[f"row {index}" for index in range(600)])
    rankfold("train", saved(table, "history.parquet"))
    section = {"source": postgres_url, "query": f"SELECT * FROM {into}_rows", "watermark": "at"}
    if into == "database":
        section |= {"output": postgres_url, "table": "scored_new_rows"}
    Path("plant.yaml").write_text(yaml.safe_dump({"new_rows": section}))

    def add(rows):
        rows.to_sql(f"{into}_rows", postgres_url, index=False, if_exists="append")

    def look():
        with connected(prefect_api):
            return work_through_new_rows("plant.yaml")

    def scored():
        if into == "database":
            return sorted(pd.read_sql("SELECT label FROM scored_new_rows", postgres_url)["label"])
        return sorted(pd.read_parquet("output")["label"])

    def killed(*_):
        raise OSError("as if killed once the output was written")

    add(table[:0])
    assert not look()
    add(table[:42])
    with monkeypatch.context() as patch, pytest.raises(OSError, match="as if killed"):
        patch.setattr(watermarks, "save", killed)
        look()
    add(table[42:82])
    assert look()
    add(table[82:120])
    assert look()
    newest = {"sort": "START_TIME_DESC", "limit": 1}
    before = prefect_records(prefect_api, "flow_runs", **newest)[0]["id"]
    assert not look()
    assert prefect_records(prefect_api, "flow_runs", **newest)[0]["id"] == before
    assert scored() == sorted(table["label"][:120])

    if into == "folder":
        mark = watermarks.load("rankfold", "plant-at")
        add(table[120:160].assign(**{f"x{index}": float("inf") for index in range(12)}))
        with pytest.raises(DataError):
            look()
        assert watermarks.load("rankfold", "plant-at") == mark
