"""Writes the synthetic folders of today's format version: `python -m tests.stored.make`.

Run it once for each new version. The folders of earlier ones stay as they are, as users' do.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

import seqrec
from seqrec.storage.manifests import FORMAT_VERSION

ITEMS, USERS, DAY = 24, 60, 86400
TRAINING = {"train.epochs": 12, "train.batch_targets": 64, "train.precision": "fp32"}


def log():
    """Each user walks along the items, and the later ones are rated higher."""
    rng, rows = np.random.default_rng(0), []
    for user in range(USERS):
        start, time = rng.integers(ITEMS), 1_700_000_000 + DAY * rng.integers(40)
        for item in (start + rng.choice([1, 1, 1, 2], 8).cumsum()) % ITEMS:
            time += rng.integers(60, 5 * DAY)
            rating = 1 + item // 6 + rng.integers(2)
            rows.append({"user": f"u{user}", "item": f"i{item}", "rating": int(rating), "time": int(time)})
    return pa.Table.from_pylist(rows)


def items():
    """The last has no event."""
    numbers = np.arange(ITEMS + 1)
    return pa.table(
        {
            "item": [f"i{item}" for item in numbers],
            "title": [f"Item {item}" for item in numbers],
            "genre": [("even", "odd")[item % 2] for item in numbers],
            "vector": np.random.default_rng(1).normal(size=(len(numbers), 4)).round(2).tolist(),
        }
    )


def main():
    folder = Path(__file__).with_name(f"v{FORMAT_VERSION}")
    folder.mkdir()
    os.chdir(folder)
    pyarrow.csv.write_csv(log(), "log.csv")
    sizes = {"model.dim": 16, "model.inner": 16, "model.max_len": 8}
    seqrec.run("log.csv", "ranking", model="best", items=items(), settings=TRAINING | sizes, report=False)
    sizes = {"model.dim": 8, "model.gru": 8, "model.atoms": 6, "pretrain.train.epochs": 5}
    seqrec.run("log.csv", "rating", model="s2pnm", task="rating", settings=TRAINING | sizes, report=False)
    seqrec.export("ranking", "export")
    for curves in Path().glob("*/tensorboard"):  # their files are named after the machine
        shutil.rmtree(curves)


if __name__ == "__main__":
    main()
