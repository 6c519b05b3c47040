"""Train a classifier on one registered version's features, and pin it to that version.

    python examples/pinned_downstream.py [TABLE.csv --label COLUMN]

A later version with other features then becomes the champion, and the classifier is not affected.
The registry is a temporary one, so your own is left alone.
"""

import argparse
import json
import os
import subprocess
import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from sklearn.datasets import load_breast_cancer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
os.environ["MLFLOW_TRACKING_URI"] = os.environ["MLFLOW_REGISTRY_URI"] = "sqlite:///mlruns/mlflow.db"


def rankfold(*words: str) -> str:
    command = [Path(sys.executable).with_name("rankfold"), *words]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def demonstrate(table: pd.DataFrame, label: str) -> None:
    from mlflow.pyfunc import load_model  # all that the downstream side needs

    train, test = train_test_split(table, random_state=0)
    train.to_csv("train.csv", index=False)
    training = ["train", "train.csv", "--model", "example", "--keep", label, "--json"]
    first = json.loads(rankfold(*training))

    pin = f"models:/example/{first['version']}"  # store this beside the classifier
    classifier = LogisticRegression(max_iter=1000).fit(load_model(pin).predict(train), train[label])
    before = classifier.score(load_model(pin).predict(test), test[label])
    print(f"{pin} turns {len(first['features'])} columns into {first['n_components']} features.")
    print(f"Accuracy on held-out rows: {before:.1%}")

    fewer = str(max(first["n_components"] // 2, 1))
    second = json.loads(rankfold(*training, "--components", fewer))
    rankfold("promote", f"example/{second['version']}", "--reason", "a smaller model")
    champion = load_model("models:/example@champion").predict(test)
    after = classifier.score(load_model(pin).predict(test), test[label])
    print(f"The champion is now version {second['version']}, with k = {champion.shape[1]}.")
    print(f"Accuracy through the pin: {after:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file", nargs="?")
    parser.add_argument("--label", default="target", help="the column to predict")
    arguments = parser.parse_args()
    file = arguments.file
    table = pd.read_csv(file) if file else load_breast_cancer(as_frame=True).frame
    if arguments.label not in table:
        parser.error(f"the table has no column {arguments.label!r}; name one with --label")
    with TemporaryDirectory() as folder, chdir(folder):
        demonstrate(table, arguments.label)


if __name__ == "__main__":
    main()
