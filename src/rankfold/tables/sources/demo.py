"""The demo tables: the Wisconsin breast cancer measurements that ship with scikit-learn."""

from pathlib import Path

from rankfold.config.names import DEMO_BATCH

_BATCH_EVERY = 4
"""A quarter of the 569 rows is enough to judge drift, and leaves enough to train on."""


def write_demo(name: str, folder: Path) -> Path:
    """Evenly spread rows are the batch, and the others are the training table."""
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    table = bunch.data.assign(diagnosis=bunch.target_names[bunch.target])
    in_batch = table.index % _BATCH_EVERY == 0
    file = folder / f"{name.replace(':', '-')}.csv"
    table[in_batch if name == DEMO_BATCH else ~in_batch].to_csv(file, index=False)
    return file
