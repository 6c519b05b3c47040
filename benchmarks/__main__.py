"""Runs benchmarks and prints their tables as Markdown. Without a name: estimator and commands."""

import argparse
from importlib import import_module

from rankfold.privacy import disable_telemetry

NAMES = (
    "estimator",
    "commands",
    "interfaces",
    "accuracy",
    "downstream",
    "monitoring",
    "drift",
    "public",
    "reading",
    "scale",
    "inbox",
)

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("name", nargs="?", choices=(*NAMES, "all"))
parser.add_argument("options", nargs=argparse.REMAINDER, help="passed to that benchmark")
arguments = parser.parse_args()
disable_telemetry()
for name in {None: NAMES[:2], "all": NAMES}.get(arguments.name, [arguments.name]):
    print(f"\n## {name}\n", flush=True)
    import_module(f"benchmarks.{name}").main(arguments.options)
