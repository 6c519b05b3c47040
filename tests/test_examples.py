"""Each example, on its own data and on a user's file."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from support import factor_table, saved

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def example(project, monkeypatch, capsys):
    """Runs a program in this process, which spares its imports."""

    def run(name, *words):
        monkeypatch.setattr(sys, "argv", [name, *map(str, words)])
        runpy.run_path(str(EXAMPLES / f"{name}.py"), run_name="__main__")
        return capsys.readouterr().out

    return run


def found(pattern, text):
    match = re.search(pattern, text)
    assert match, text
    return [float(group) for group in match.groups()]


def test_every_example_has_a_test():
    assert [
        each.stem for each in EXAMPLES.glob("*.py") if f"test_{each.stem}" not in globals()
    ] == []


def test_plant_monitoring(example):
    out = example("plant_monitoring")
    assert 296 < found(r"starts at row (\d+).*\n  temperature_3", out)[0] < 306
    assert "whole: drifted" in out

    normal, batch = saved(factor_table(rows=2000), "normal.csv"), factor_table(seed=1)
    assert "whole: not drifted" in example("plant_monitoring", normal, saved(batch, "batch.csv"))
    batch.loc[100:, "x7"] += 5
    out = example("plant_monitoring", normal, saved(batch, "batch.csv"))
    assert 96 < found(r"starts at row (\d+).*\n  x7", out)[0] < 106


def test_customer_segments(example):
    ours, theirs = found(
        r"groups: (\S+); on standardised columns (\S+)\.", example("customer_segments")
    )
    assert ours > 0.95 > theirs
    out = example("customer_segments", saved(factor_table(), "own.csv"), "--segments", 3)
    assert out.count("Segment") == 3


def test_yield_curve(example):
    assert re.findall(r"(?m)^(\w+) \(", example("yield_curve")) == ["level", "slope", "curvature"]


def test_yield_curve_on_treasury_rates(example, shared_data):
    out = example("yield_curve", shared_data / "daily-treasury-rates.csv")
    assert re.findall(r"(?m)^(\w+) \(", out) == ["level", "slope", "curvature"]
    assert "2008-09" in out


def test_image_patches(example):
    noisy, denoised = found(r"noisy (\S+) dB, denoised (\S+) dB", example("image_patches"))
    assert denoised > noisy + 5

    waves = 128 + 90 * np.outer(np.sin(np.arange(75) / 9), np.cos(np.arange(101) / 7))
    Image.fromarray(waves.astype(np.uint8)).save("own.png")
    example("image_patches", "own.png", "--output", "clean.png")
    assert np.abs(np.asarray(Image.open("clean.png")) - waves).mean() < 8


def test_machine_health(example):
    out = example("machine_health")
    (row,) = found(r"at row (\d+)\. Look at: bearing_vibration, bearing_temperature", out)
    assert 2000 < row < 2400
    assert "never falls" in example(
        "machine_health", saved(factor_table(), "own.csv"), "--healthy", 400
    )


@pytest.mark.parametrize("own_file", [False, True])
def test_pinned_downstream(project, prefect_api, monkeypatch, own_file):
    monkeypatch.setenv("PREFECT_API_URL", prefect_api)
    words = [saved(factor_table(), "own.csv"), "--label", "label"] if own_file else []
    command = [sys.executable, EXAMPLES / "pinned_downstream.py", *words]
    out = subprocess.check_output(command, text=True)
    (before,), (after,) = found(r"held-out rows: (\S+)%", out), found(r"the pin: (\S+)%", out)
    assert before == after > 90
    assert "champion is now version 2" in out
    assert not (project / "mlruns").exists()
