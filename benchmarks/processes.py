"""The time and peak memory of a whole process."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

RANKFOLD = Path(sys.executable).with_name("rankfold")


@dataclass(frozen=True, order=True)
class Cost:
    seconds: float
    gigabytes: float


# A child's peak starts from its parent's size, so a small process in between does the measuring.
_MEASURER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
sys.exit(status)
"""


def run(folder: Path, *command: object) -> Cost:
    """Memory is the peak resident size of the largest process."""
    words = [sys.executable, "-c", _MEASURER, *map(str, command)]
    done = subprocess.run(words, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"exit status {done.returncode}: {done.stderr[-500:]}")
    seconds, peak = map(float, done.stdout.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)
