"""`ease` against RecTools and `itemknn` against implicit: the same model, data and lists.

The peers have one thread; give ours the same with OMP_NUM_THREADS=1.

Ours are set to read whole histories without decay or shrinkage, as the peers do. Items that tie as an item's
last neighbour are chosen differently, so weights are compared by value: each item's ten largest.
"""

import json
import time

import numpy as np
import torch

from benchmarks import table
from benchmarks.bench import Bench
from benchmarks.peers import environments
from seqrec.data.batch import Batch
from seqrec.data.dataset import Dataset
from seqrec.data.histories import Histories
from seqrec.data.shards import read_columns, read_training
from seqrec.ranking.ranker import Ranker
from seqrec.recipes import load_config
from seqrec.training.models import facts_of

LOGS = ("office", "beauty", "ml-latest-small")
SETTINGS = {"itemknn": {"neighbours": 100, "shrink": 0}, "ease": {"penalty": 100}}
TOP = 10


def counting(bench: Bench) -> None:
    agreement = "Weights differ by", "Items in both lists", "Our NDCG@10", "The peer's"
    times = "Our fit", "The peer's", "Our lists", "The peer's"
    table.heading("Counting models, on validation; CPU seconds", "Log", "Model", *agreement, *times)
    for name, log in map(bench.log, LOGS):
        dataset = bench.prepare(log)
        for recipe in SETTINGS:
            table.row(name, f"`{recipe}`", *_compare(bench, dataset, recipe))


def _compare(bench: Bench, dataset: Dataset, recipe: str) -> list[object]:
    events, source, out = read_training(dataset.shards), bench.fresh(".npz"), bench.fresh(".npz")
    users, items = np.unique([events.owners, events.items], axis=1)
    np.savez(source, users=users, items=items, shape=(len(events), dataset.trained_items))
    report = environments.run("counting", recipe, source, out, json.dumps(SETTINGS[recipe]))
    theirs = dict(np.load(out))

    settings = SETTINGS[recipe] | {"decay": 1, "history": int(events.lengths.max())}
    config = load_config(recipe, {"model": settings})
    facts = facts_of(config, dataset)
    model, started = config.model.fresh(facts), time.process_time()
    model.prime(lambda: iter([events]))
    fitted = time.process_time()
    (ours,) = Ranker(model, facts.counts).rank(Batch.whole(events), TOP, "drop")
    listed = time.process_time()

    weights = model.weights if recipe == "ease" else torch.from_numpy(model.similar.matrix.toarray())
    gap = np.abs(weights.topk(TOP).values.flip(1).numpy() - theirs["largest"]).max()
    shared = (ours.items[:, :, None] == theirs["lists"][:, None]).any(2).mean()
    scores = (f"{_ndcg(lists, dataset):.4f}" for lists in (ours.items, theirs["lists"]))
    seconds = fitted - started, report["fit"], listed - fitted, report["lists"]
    return [f"{gap:.0e}", f"{shared:.2%}", *scores, *seconds]


def _ndcg(lists: np.ndarray, dataset: Dataset) -> float:
    """Of each user's first event after training."""
    columns = read_columns(dataset.shards, ["user", "items", "train_end"])
    whole = Histories.from_arrow(columns)
    wanted = whole.items[whole.starts + columns["train_end"].to_numpy()]
    return ((lists == wanted[:, None]) / np.log2(np.arange(TOP) + 2)).sum(1).mean()
