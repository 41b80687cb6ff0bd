"""Writes the synthetic folders of today's format version: `python -m tests.stored.make`.

Run it once for each new version. The folders of earlier ones stay as they are, as users' do.
Beside them it stores, in lists.parquet, what the seqrec that wrote them answered.
"""

import logging
import os
import shutil
from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq

import seqrec
from seqrec.recipes import load_config, recipe_names
from seqrec.storage.manifests import FORMAT_VERSION
from tests.helpers import quick, task_of

ITEMS, USERS, DAY = 24, 60, 86400
TRAINING = {"train.epochs": 12, "train.batch_targets": 64, "train.precision": "fp32"}
SIZES = {"model.dim": 16, "model.inner": 16, "model.max_len": 8}
ROUND = {"model": "best", "settings": TRAINING | SIZES, "report": False}
SASREC = {"model": "sasrec", "settings": TRAINING | SIZES | {"train.epochs": 3}, "report": False}
GRID = {"train.learning_rate": [0.001, 0.01]}
HISTORIES = {"one item": ["i3"], "a repeat": ["i20", "i21", "i20", "i22"], "no known item": ["other"]}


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


def grown(times):
    """The log, and the same walks again every hundred days."""
    first = log()
    later = (first.set_column(3, "time", pc.add(first["time"], 100 * DAY * n)) for n in range(times))
    return pa.concat_tables(later)


def lists(path):
    """What a run, a model, a published folder or an export answers, by question."""
    exported = (Path(path) / "model.onnx").exists()
    source, answers = (seqrec.load_export if exported else seqrec.load)(path), {}
    for name, history in HISTORIES.items():
        times = [1_706_000_000 + DAY * day for day in range(len(history))]
        answers[name] = source.recommend(history, times=times, ratings=[4] * len(history))
        answers[f"{name}, seen kept"] = source.recommend(history, times=times, seen="keep")
    if not exported:
        answers["known users"] = source.recommend(log=log(), users=["u0", "u1", "u2"])
    return {question: table.select(["item_id", "score"]) for question, table in answers.items()}


def make_runs():
    pyarrow.csv.write_csv(log(), "log.csv")
    seqrec.run("log.csv", "ranking", model="best", items=items(), settings=TRAINING | SIZES, report=False)
    sizes = {"model.dim": 8, "model.gru": 8, "model.atoms": 6, "pretrain.train.epochs": 5}
    seqrec.run("log.csv", "rating", model="s2pnm", task="rating", settings=TRAINING | sizes, report=False)
    seqrec.export("ranking", "export")


def make_published():
    for rounds in (1, 2):
        assert seqrec.retrain(grown(rounds), "published", items=items(), **ROUND).outcome == "published"
    seqrec.export("published", "published-export")
    seqrec.export("rating", "rating-export")


def make_sweep():
    seqrec.run("log.csv", "tuned", grid=GRID, **SASREC)


def make_unfinished():
    """A run that is stopped after its first epoch."""

    def stop(record):
        if record.getMessage().lstrip().startswith("epoch   1"):
            raise KeyboardInterrupt
        return True

    logger = logging.getLogger("seqrec")
    logger.setLevel(logging.INFO)
    logger.addFilter(stop)
    with suppress(KeyboardInterrupt):
        seqrec.run("log.csv", "unfinished", **SASREC)
    logger.removeFilter(stop)


def make_models():
    """One of each kind, as their weights have different names."""
    recipes = {load_config(name, {"task": task_of(name)}).model.kind: name for name in recipe_names()}
    for kind, name in recipes.items():
        dataset = f"{task_of(name)}-dataset"
        split = "user-fraction" if task_of(name) == "rating" else "time"
        seqrec.prepare(log(), dataset, items=items(), split=split)
        seqrec.train(dataset, "trained", model=name, task=task_of(name), settings=quick(name), report=False)
        shutil.copytree("trained/model", f"models/{kind}")
        shutil.rmtree("trained")
    shutil.make_archive("models", "zip", base_dir="models")


def record_lists():
    folders = ["ranking", "rating", "published", "tuned"]
    folders += map(
        str, sorted([*Path().glob("*export"), *Path().glob("published/*/0001-*"), *Path().glob("models/*")])
    )
    rows = [
        {"folder": folder, "question": question} | row
        for folder in folders
        for question, table in lists(folder).items()
        for row in table.to_pylist()
    ]
    pq.write_table(pa.Table.from_pylist(rows), "lists.parquet")


def tidy():
    """Remove what was only a means, and what tells of the machine: its paths, and the curves' names."""
    for folder in ["models", *Path().glob("*-dataset"), *Path().rglob("tensorboard")]:
        shutil.rmtree(folder)
    for file in [*Path().rglob("config.yaml"), *Path().rglob("metrics.json")]:
        file.write_bytes(file.read_bytes().replace(f"{Path.cwd()}/".encode(), b""))


if __name__ == "__main__":
    (folder := Path(__file__).with_name(f"v{FORMAT_VERSION}")).mkdir()
    os.chdir(folder)
    for step in (make_runs, make_published, make_sweep, make_unfinished, make_models, record_lists, tidy):
        step()
