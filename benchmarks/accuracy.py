"""S2PNM and its yardsticks on the public rating sets: means of three seeds."""

from statistics import fmean
from typing import Any

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.data.dataset import Dataset

SEEDS = (0, 1, 2)
# For each set, the BiasedMF settings that did best on its validation part.
RATING_SETS = {
    "movietweetings-100k/ratings.dat": {"user_bias": 2, "item_bias": 1.5},
    "amazon-instant-video/ratings_5core.csv": {"user_bias": 3, "item_bias": 3},
}
RANKERS = {
    "s2pnm": ("s2pnm", {}),
    "s2pnm, dynm": ("s2pnm", {"model.variant": "dynm"}),
    "s2pnm, stat": ("s2pnm", {"model.variant": "stat"}),
    "sasrec": ("sasrec", {}),
    "popular": ("popular", {}),
}


def _metrics(bench: Bench, dataset: Dataset, **options: Any) -> list[dict[str, Any]]:
    return [seqrec.train(dataset, bench.fresh(), seed=seed, **options).metrics for seed in SEEDS]


def rating(bench: Bench) -> None:
    table.heading("RMSE, split by time", "Log", "Part", "BiasedMF", "S2PNM, frozen", "S2PNM, rolling")
    for name, penalty in RATING_SETS.items():
        if not (log := bench.data / "ratings" / name).exists():
            table.row(name, "absent")
            continue
        dataset = bench.prepare(log)
        static = _metrics(
            bench, dataset, model="biasedmf", task="rating", settings={"objectives.penalty": penalty}
        )
        dynamic = _metrics(bench, dataset, model="s2pnm", task="rating")
        for part in ("validation", "test"):
            base = fmean(run[part]["frozen"]["rmse"] for run in static)
            errors = (fmean(run[part][scope]["rmse"] for run in dynamic) for scope in ("frozen", "rolling"))
            table.row(
                name, part, f"{base:.4f}", *(f"{error:.4f} ({error / base - 1:+.2%})" for error in errors)
            )


def ranking(bench: Bench) -> None:
    names = "precision@5", "hr@5", "ndcg@5"
    table.heading("Instant Video, split by user fraction, unseen items", "Model", *names, "ndcg@5 by seed")
    if not (log := bench.data / "ratings/amazon-instant-video/ratings_users5.csv").exists():
        table.row("absent")
        return
    columns = {"user": 1, "item": 2, "rating": 3, "time": 4}
    dataset = seqrec.prepare(log, bench.fresh(), min_user_events=10, split="user-fraction", **columns)
    for label, (model, settings) in RANKERS.items():
        tests = [run["test"]["unseen"] for run in _metrics(bench, dataset, model=model, settings=settings)]
        means = (f"{fmean(test[name] for test in tests):.4f}" for name in names)
        table.row(label, *means, ", ".join(f"{test['ndcg@5']:.4f}" for test in tests))
