"""The demo tables: the Wisconsin breast cancer measurements that ship with scikit-learn."""

from pathlib import Path

from rankfold.config.names import DEMO_BATCH


def write_demo(name: str, folder: Path) -> Path:
    """Every fourth row is the batch, and the others are the training table."""
    from sklearn.datasets import load_breast_cancer

    bunch = load_breast_cancer(as_frame=True)
    table = bunch.data.assign(diagnosis=bunch.target_names[bunch.target])
    in_batch = table.index % 4 == 0
    file = folder / f"{name.replace(':', '-')}.csv"
    table[in_batch if name == DEMO_BATCH else ~in_batch].to_csv(file, index=False)
    return file
