"""Large catalogues and long logs, on synthetic data; and what sampling costs."""

from benchmarks import table
from benchmarks.bench import Bench


def _catalogue(bench: Bench, model: str, **shape: int) -> None:
    run = bench.command(
        "run",
        bench.synthetic_log(".parquet", **shape),
        "--set=train.epochs=1",
        "--no-refit",
        f"--model={model}",
        out=bench.fresh(),
    )
    columns = "Items", "Events", "Users", "Targets/s", "Whole command, s", "Peak memory, GB"
    table.heading(f"`seqrec run --no-refit --model {model}` for one epoch on a synthetic log", *columns)
    table.row(
        shape["items"], shape["events"], shape["users"], run.targets_per_second, run.seconds, run.peak_gb
    )


def million_items(bench: Bench) -> None:
    _catalogue(bench, "sasrec+uf", users=5_000, items=1_000_000, events=1_200_000)


def ten_million_items(bench: Bench) -> None:
    _catalogue(bench, "sasrec", users=1_000, items=10_000_000, events=10_100_000)


def events(bench: Bench) -> None:
    """A small model, so that the feed's share of the time is large."""
    small = "--model=sasrec", "--set=model.blocks=1", "--set=model.dim=16", "--set=model.inner=32"
    table.heading(
        "One Ray worker, a small SASRec, synthetic logs of 500 items",
        "Events",
        "Epoch, s",
        "Worker memory, GB",
    )
    runs = []
    for size in (2_000_000, 20_000_000):
        dataset = bench.prepare(bench.synthetic_log(".parquet", users=size // 40, items=500, events=size))
        runs.append(run := bench.train(dataset, 1, "--workers=1", *small))
        table.row(size, run.epoch_seconds, run.peak_gb)
    table.row("Ratio", runs[1].epoch_seconds / runs[0].epoch_seconds, runs[1].peak_gb / runs[0].peak_gb)


def sampling(bench: Bench) -> None:
    label, log = bench.log("beauty")
    dataset = bench.prepare(log)
    table.heading(f"SASRec on {label}", "Softmax", "Epochs", "Epoch, s", "Validation NDCG@10", "Test NDCG@10")
    for softmax in ("full", "sampled"):
        run = bench.command(
            "train", dataset, "--model=sasrec", f"--set=train.softmax={softmax}", out=bench.fresh()
        )
        scores = (run.metrics[part]["all"]["ndcg@10"] for part in ("validation", "test"))
        table.row(softmax, len(run.metrics["epochs"]), run.epoch_seconds, *scores)
