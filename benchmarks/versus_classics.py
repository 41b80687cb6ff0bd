"""`biasedmf` and `svdpp` against Surprise, and `bpr` against implicit, on the same splits and metrics.

Ours have their defaults. A peer gets four settings, its default first, and validation picks one.
"""

import json
import time
from statistics import fmean
from typing import Any

import numpy as np
import torch

import seqrec
from benchmarks import accuracy, table
from benchmarks.bench import Bench
from benchmarks.peers import environments
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_training

SHRUNK = {"n_factors": 16, "reg_pu": 0.3, "reg_qi": 0.3}
SURPRISE = [
    {},
    SHRUNK | {"lr_all": 0.01},
    SHRUNK | {"n_epochs": 40},
    SHRUNK | {"lr_all": 0.02, "reg_all": 0.1},
]
IMPLICIT = [{}] + [
    {"factors": 128, "learning_rate": rate, "regularization": penalty, "iterations": epochs}
    for rate, penalty, epochs in [(0.05, 0.01, 300), (0.1, 0.03, 300), (0.05, 0.06, 600)]
]


def classics(bench: Bench) -> None:
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # as the peers have
    _table(bench)
    torch.set_num_threads(threads)


def _table(bench: Bench) -> None:
    columns = "Log", "Method", "Ours", "The peer's", "Its setting"
    times = "Our epochs", "Our whole call", "Its fit", "Its fit by default"
    table.heading("Test RMSE, or NDCG@5 for bpr; and seconds", *columns, *times)
    for name, dataset in accuracy.rating_sets(bench, accuracy.TABLE_SETS):
        for recipe in ("biasedmf", "svdpp"):
            _compare(bench, name, dataset, recipe, SURPRISE)
    if dataset := accuracy.ranking_set(bench):
        _compare(bench, "Instant Video", dataset, "bpr", IMPLICIT)
    # On long histories one fit takes the peer a minute, so it has its default only.
    for name, dataset in accuracy.rating_sets(
        bench, {"ml-latest-small": accuracy.OTHER_SETS["ml-latest-small"]}
    ):
        _compare(bench, name, dataset, "svdpp", SURPRISE[:1])


def _compare(bench: Bench, name: str, dataset: Dataset, recipe: str, settings: list[dict[str, Any]]) -> None:
    task, seeds = ("ranking", accuracy.SEEDS) if recipe == "bpr" else ("rating", (0,))
    events, source, out = read_training(dataset.shards), bench.fresh(".npz"), bench.fresh(".npz")
    shape = dataset.manifest.users, dataset.trained_items
    np.savez(
        source, users=events.users[events.owners], items=events.items, ratings=events.ratings, shape=shape
    )

    def theirs(setting: dict[str, Any]) -> accuracy.Metrics:
        report = environments.run("classics", recipe, source, out, json.dumps(setting))
        return accuracy.of_factors(dataset, task, **np.load(out)) | {"call": report["seconds"]}

    def ours(seed: int) -> accuracy.Metrics:
        started = time.perf_counter()
        run = seqrec.train(dataset, bench.fresh(), model=recipe, task=task, seed=seed)
        return run.metrics | {"call": time.perf_counter() - started}

    tried = [theirs(setting) for setting in settings]
    best = int(np.argmax([accuracy.merit(run["validation"]) for run in tried]))
    peer = [tried[best], *(theirs(settings[best] | {"random_state": seed}) for seed in seeds[1:])]
    own = [ours(seed) for seed in seeds]
    scope, metric = ("frozen", "rmse") if task == "rating" else ("unseen", "ndcg@5")
    scores = (f"{fmean(run['test'][scope][metric] for run in runs):.4f}" for runs in (own, peer))
    epochs = fmean(sum(epoch["seconds"] for epoch in run["epochs"]) for run in own)
    calls = (fmean(run["call"] for run in runs) for runs in (own, peer, tried[:1]))
    table.row(name, f"`{recipe}`", *scores, best + 1, epochs, *calls)
