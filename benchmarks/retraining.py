"""What a warm start saves, what the gate stops, and how items without events fare."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.data.dataset import Dataset
from seqrec.data.item_text import encode_once, text_vectors
from seqrec.data.shards import read_training
from seqrec.evaluation.evaluator import score
from seqrec.inference.run import Run

TWEETS = "ratings/movietweetings-100k/ratings.dat"
CUT = "2013-08-01"
"""The log runs from 28 February to 2 September 2013."""
WITHHELD = 0.1


def warm_start(bench: Bench, recipe: str = "best") -> None:
    table.heading(
        f"A warm start of {recipe} on MovieTweetings",
        "Start", "Best validation NDCG@10", "That of the epoch kept", "Epochs",
        "Seconds to the fresh model's best", "Seconds in all", "Targets to that", "Targets in all",
    )  # fmt: skip
    if not (log := bench.data / TWEETS).exists():
        table.row("absent")
        return
    options, published = {"model": recipe, "report": False}, bench.fresh()
    old = seqrec.retrain(log, published, until=CUT, **options).served
    dataset = bench.prepare(log)
    fresh = seqrec.train(dataset, bench.fresh(), **options)
    warm = seqrec.train(dataset, bench.fresh(), from_run=old, report=False)
    goal = max(_curve(fresh))
    for name, run in {"Fresh": fresh, "Warm": warm}.items():
        costs = (cost for unit in ("seconds", "targets") for cost in _costs(run, unit, goal))
        curve = _curve(run)
        table.row(
            name, f"{max(curve):.4f}", f"{curve[run.metrics['best_epoch'] - 1]:.4f}", len(curve), *costs
        )
    print(f"\nStarted from: {warm.metrics['from']}")
    _gate(log, published, options)


def _curve(run: Run) -> list[float]:
    return [epoch["validation"]["ndcg@10"] for epoch in run.metrics["epochs"]]


def _costs(run: Run, unit: str, goal: float) -> tuple[float | str, float]:
    """What training had taken when validation first reached the goal, and at its end."""
    spent = list(itertools.accumulate(epoch[unit] for epoch in run.metrics["epochs"]))
    return next((s for s, value in zip(spent, _curve(run), strict=True) if value >= goal), "never"), spent[-1]


def _gate(log: Path, published: Path, options: dict[str, Any]) -> None:
    table.heading("The gate, a month later", "Candidate", "Outcome", "Its NDCG@10", "Published", "Users", "p")
    for name, changes in {
        "Damaged by a rate of 1": {"train.learning_rate": 1, "train.epochs": 1},
        "Sound": {},
    }.items():
        result = seqrec.retrain(log, published, settings=changes, **options)
        gate = result.gate or {}
        scores = (f"{gate[side]:.4f}" for side in ("candidate", "published"))
        table.row(name, result.outcome, *scores, gate["users"], gate["p"])


def untouched(bench: Bench) -> None:
    table.heading(
        f"Office with all events of {WITHHELD:.0%} of the items withheld",
        "Catalogue", "HR@10 of withheld items", "HR@10 of the others", "NDCG@10 of all",
    )  # fmt: skip
    if not (items := bench.data / "ufrec/side/office_items.tsv.gz").exists():
        table.row("absent")
        return
    whole = seqrec.prepare(bench.data / "ufrec/office.txt", bench.fresh(), items=items)
    withholding(bench, whole)


def withholding(bench: Bench, whole: Dataset) -> None:
    """Train without some items, and test on the last events of the whole log, `unseen`."""
    encode_once(whole, "auto")
    ids, events = whole.item_ids(), read_training(whole.shards, held_out_too=True)
    withheld = np.random.default_rng(0).random(len(ids)) < WITHHELD
    # The last events stay out as well, as they are the test.
    kept = ~withheld[events.items] & (np.arange(len(events.items)) + 1 < events.offsets[1:][events.owners])
    log = pa.table({"user": events.owners[kept], "item": ids.take(events.items[kept])})
    vectors = pa.table({"item": ids, "vector": text_vectors(whole, "auto", len(ids)).tolist()})
    settings = {"model.text": "vectors", "train.patience": 3}
    run = seqrec.run(
        log, bench.fresh(), items=vectors, model="sasrec", settings=settings, refit=False, report=False
    )
    cold = withheld[events.items[events.offsets[1:] - 1]]
    for name, bundle in {"Trained items": run.held_out_bundle, "With the withheld": run.bundle}.items():
        outcomes = score(bundle, whole, "test")
        hits, gains = (outcomes.per_user("unseen", metric) for metric in ("hr@10", "ndcg@10"))
        table.row(name, *(f"{values.mean():.4f}" for values in (hits[cold], hits[~cold], gains)))
    print(f"\n{withheld.sum()} items, {cold.sum()} test events; by chance, HR@10 is {10 / len(ids):.4f}")
