"""What each recipe of the papers' tables costs. `seqrec reproduce` bases its estimates on these figures."""

import numpy as np
import pyarrow as pa

import seqrec
from benchmarks import synthetic
from benchmarks.bench import Bench
from seqrec.recipes import load_config
from seqrec.reproduction.cost import weights_seconds
from seqrec.reproduction.studies import PAPERS

ITEMS = 200


def costs(bench: Bench) -> None:
    """Prints the content of seqrec/reproduction/costs.yaml."""
    histories, rng = synthetic.histories(users=1000, items=ITEMS, events=10_000), np.random.default_rng(0)
    events = {"user": histories.owners, "item": histories.items, "rating": rng.integers(1, 6, 10_000)}
    log = pa.table(events | {"time": 10**9 + rng.integers(10**8, size=10_000)})
    vectors = rng.normal(size=(ITEMS, 384)).tolist()
    items = pa.table({"item": range(ITEMS), "brand": rng.integers(20, size=ITEMS), "vector": vectors})
    dataset = seqrec.prepare(log, bench.fresh(), items=items, split="leave-one-out")
    tables = [table for paper in PAPERS.values() for table in paper()]
    seqrec.train(dataset, bench.fresh(), model="sasrec", settings={"train.epochs": 1})  # warms up
    for task in ("ranking", "rating"):
        print(f"{task}:")
        for recipe in sorted(
            {row.model for t in tables if t.task == task for row in t.rows if not row.with_text}
        ):
            config = load_config(recipe, {"task": task})
            settings = {"train.epochs": 1} | ({"pretrain.train.epochs": 1} if config.pretrain else {})
            run = seqrec.train(dataset, bench.fresh(), model=recipe, task=task, settings=settings).metrics
            seconds = (run["epochs"] or [run])[0]["seconds"] / dataset.manifest.split.train_events
            print(f"  {recipe}: {max(seconds - weights_seconds(config, ITEMS), 1e-6) * 1e6:.0f}", flush=True)
