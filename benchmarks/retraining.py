"""What a warm start saves, what the gate stops, and how items without events fare."""

import shutil
import time
from collections import Counter
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.api.retraining.rounds import Round
from seqrec.data.dataset import Dataset
from seqrec.data.histories import SECOND
from seqrec.data.item_text import encode_once, text_vectors
from seqrec.data.shards import read_training
from seqrec.data.synthetic import write_shop_log
from seqrec.evaluation.evaluator import score

TWEETS = "ratings/movietweetings-100k/ratings.dat"
ROUNDS = 8
"""After a cold one on the first half."""
WITHHELD = 0.1


def rounds(bench: Bench) -> None:
    table.heading(
        f"{ROUNDS} default rounds on the second half of a log, and the last again from cold",
        "Log", "Outcomes", "Warm NDCG@10", "Cold NDCG@10", "Warm ÷ cold", "Warm CPU s", "Cold CPU s",
        "Warm ÷ cold", "A damaged candidate",
    )  # fmt: skip
    write_shop_log(demo := bench.fresh(".csv"))
    for name, log in {"Synthetic shop": demo, "MovieTweetings": bench.data / TWEETS}.items():
        if log.exists():
            table.row(name, *_rounds(bench, log))


def _rounds(bench: Bench, log: Path) -> list[Any]:
    times = read_training(bench.prepare(log).shards, held_out_too=True).times
    cuts = np.quantile(times, np.linspace(0.5, 1, ROUNDS + 1)[:-1]) // SECOND
    published = bench.fresh()
    outcomes = [seqrec.retrain(log, published, until=int(cut)).outcome for cut in cuts][1:]
    damage = {"settings": {"train.learning_rate": 3, "train.epochs": 1}}
    (warm, warm_time), (cold, cold_time), (damaged, _) = (
        _timed(log, shutil.copytree(published, bench.fresh()), **options)
        for options in ({}, {"warm": False}, damage)
    )
    scores = [(result.gate or {})["candidate"] for result in (warm, cold)]
    counted = ", ".join(f"{count} {name}" for name, count in Counter([*outcomes, warm.outcome]).items())
    return [
        counted, *(f"{score:.4f}" for score in scores), f"{scores[0] / scores[1]:.3f}",
        warm_time, cold_time, warm_time / cold_time, damaged.outcome,
    ]  # fmt: skip


def _timed(log: Path, published: Path, **options: Any) -> tuple[Round, float]:
    started = time.process_time()
    return seqrec.retrain(log, published, **options), time.process_time() - started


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
