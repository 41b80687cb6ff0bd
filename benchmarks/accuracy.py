"""Scores on the public rating sets, beyond those of `seqrec reproduce s2pnm`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_training
from seqrec.evaluation.evaluator import evaluate_parts
from seqrec.models.factor.biased_mf import BiasedMF
from seqrec.models.factor.svdpp import SVDPP
from seqrec.ranking.ranker import Ranker
from seqrec.reproduction.plan import merit
from seqrec.runtime import Runtime

Metrics = dict[str, Any]

SEEDS = (0, 1, 2)
TABLE_SETS = {
    "MovieTweetings": "movietweetings-100k/ratings.dat",
    "Instant Video": "amazon-instant-video/ratings_5core.csv",
}
OTHER_SETS = {"Office": "amazon-office/ratings_5core.csv", "ml-latest-small": "ml-latest-small/ratings.csv"}
RATERS = ("biasedmf", "svdpp", "timesvdpp", "gloma", "mrma", "autorec", "cfnade", "rrn")


def of_factors(dataset: Dataset, task: str, **tables: np.ndarray) -> Metrics:
    """The metrics of a BiasedMF with these `users` and `items`; with `implicit` too, of an SVD++."""
    facts = dataset.facts(task == "rating")
    model = (SVDPP if "implicit" in tables else BiasedMF)(tables["items"].shape[1] - 1, facts)
    model.load_state_dict({f"{name}.weight": torch.tensor(array) for name, array in tables.items()})
    return evaluate_parts(Ranker(model, facts.counts), dataset, Runtime(torch.device("cpu")))


def means(dataset: Dataset) -> dict[str, Metrics]:
    """Of predicting the mean of all training ratings, and that of the item's."""
    events, facts = read_training(dataset.shards), dataset.facts(rated=True)
    above = np.bincount(events.items, events.ratings) / facts.counts - facts.scale.mean
    nobody = np.zeros((facts.users, 2))
    return {
        name: of_factors(dataset, "rating", users=nobody, items=np.outer(above, [0, share]))
        for name, share in {"Item means": 1, "Global mean": 0}.items()
    }


def rating_sets(bench: Bench, sets: dict[str, str]) -> Iterator[tuple[str, Dataset]]:
    for name, file in sets.items():
        if (log := bench.data / "ratings" / file).exists():
            yield name, bench.prepare(log)
        else:
            print(f"{log} is absent")


def ranking_set(bench: Bench) -> Dataset | None:
    if not (log := bench.data / "ratings/amazon-instant-video/ratings_users5.csv").exists():
        print(f"{log} is absent")
        return None
    columns = {"user": 1, "item": 2, "rating": 3, "time": 4}
    return seqrec.prepare(
        log, bench.fresh(), min_user_events=10, split="user-fraction", ties="ordered", **columns
    )


def untuned(bench: Bench) -> None:
    table.heading("Frozen test RMSE with the defaults", "Log", "Item means", "Global mean", *RATERS)
    for name, dataset in rating_sets(bench, OTHER_SETS):
        trained = (seqrec.train(dataset, bench.fresh(), model=each, task="rating").metrics for each in RATERS)
        table.row(name, *(f"{-merit(run['test']):.4f}" for run in [*means(dataset).values(), *trained]))


def floors(bench: Bench) -> None:
    """The rows of the S2PNM paper's tables that need no training."""
    table.heading("RMSE of the means", "Log", "Method", "validation", "test")
    for name, dataset in rating_sets(bench, TABLE_SETS):
        for label, run in means(dataset).items():
            table.row(name, label, *(f"{-merit(run[part]):.4f}" for part in ("validation", "test")))
    if (dataset := ranking_set(bench)) is None:
        return
    draw, names = np.random.default_rng(0).standard_normal, ("precision@5", "hr@5", "ndcg@5")
    users, items = draw((dataset.manifest.users, 65)), draw((dataset.trained_items, 65))
    scores = of_factors(dataset, "ranking", users=users, items=items)["test"]["unseen"]
    table.heading("Random lists on Instant Video, unseen items", *names)
    table.row(*(f"{scores[name]:.4f}" for name in names))
