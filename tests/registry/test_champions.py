"""Promotion, rollback and pruning on a real store, with versions that hold no model."""

from datetime import UTC, datetime, timedelta

import pytest

from rankfold.config.names import Reference
from rankfold.errors import ConfigError
from rankfold.registry import champions, runs, versions
from rankfold.registry.retention import Pruned, prune
from rankfold.registry.store import client
from rankfold.workspace import claim


def run_with_a_file(kind, **tags):
    with claim() as mine, runs.start_run("plant", kind, mine, tags) as run:
        with run.artifacts("model") as folder:
            (folder / "MLmodel").write_text("ten bytes.")
        return run


def version(number):
    return versions.resolve(Reference("plant", version=number))


@pytest.fixture
def three(project):
    for _ in range(3):
        versions.create_version("plant", run_with_a_file("train"), "model", {})


def promote(*numbers):
    for number in numbers:
        champions.promote(version(number), "a test")


def rollbacks():
    found = []
    with pytest.raises(ConfigError, match="none to go back to"):
        for _ in range(5):
            found.append(champions.roll_back("plant", "a test")[1].number)
    return found


def test_rolling_back_meets_each_earlier_champion_once(three):
    promote(1, 2, 3, 1, 3)
    assert rollbacks() == [1, 2]


def test_the_changes_of_champion_since_a_time(three):
    promote(1)
    start = datetime.now(UTC)
    promote(3)
    champions.roll_back("plant", "a test")
    assert [change[1:] for change in champions.changes_since("plant", start)] == [
        (3, "Promoted: a test"),
        (1, "Restored in place of version 3: a test"),
    ]


def test_a_circle_in_an_older_store_ends(three):
    for number, replaced in {1: 3, 2: 1, 3: 1}.items():
        versions.tag(version(number), replaced=replaced)
    client().set_registered_model_alias("plant", "champion", "3")
    assert rollbacks() == [1]


@pytest.mark.parametrize(("deleted", "expected"), [(2, [1]), (3, [2, 1])])
def test_rolling_back_passes_over_a_deleted_version(three, deleted, expected):
    promote(1, 2, 3)
    client().delete_model_version("plant", str(deleted))
    assert champions.has_had_champion("plant")
    assert rollbacks() == expected


def test_an_alias_moved_in_mlflow_can_be_rolled_back(three):
    promote(1, 2)
    client().set_registered_model_alias("plant", "champion", "3")
    assert rollbacks() == [2, 1]


def test_the_oldest_heir_stands_in_for_a_deleted_anchor(three):
    assert not champions.has_had_champion("plant")
    for number in (1, 2, 3):
        champions.promote(version(number), "a test", anchor=1)
    assert champions.anchor_of(version(3)).number == 1
    client().delete_model_version("plant", "1")
    assert champions.anchor_of(version(3)).number == 2


def test_pruning_keeps_versions_records_the_latest_batch_and_the_users_runs(three, project):
    old, latest = (run_with_a_file("score", inbox_file=name, report="true") for name in "ab")
    own = client().create_run(client().get_run(old.id).info.experiment_id).info.run_id
    client().log_text(own, "mine", "notes.txt")
    client().set_terminated(own)
    deleted = version(2).run_id
    client().delete_model_version("plant", "2")
    soon = datetime.now(UTC) + timedelta(seconds=1)

    assert prune(None, soon - timedelta(days=1), dry_run=True) == Pruned(0, 0)
    assert prune("plant", soon, dry_run=True) == prune(None, soon) == Pruned(2, 20)
    assert prune(None, soon) == Pruned(0, 0)
    left = " ".join(str(file) for file in (project / "mlruns").rglob("*") if file.is_file())
    assert old.id not in left and deleted not in left
    assert latest.id in left and own in left
    assert all(map(versions.has_files, versions.versions("plant")))
    assert [run.id for run in runs.finished_runs("plant", inbox_file="a")] == [old.id]
    assert [run.id for run in runs.finished_runs("plant", None, report="true")] == [latest.id]
