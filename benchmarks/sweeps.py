"""What a sweep costs, and what it finds."""

from collections import Counter
from statistics import median

import pyarrow.parquet as pq

from benchmarks import table
from benchmarks.bench import Bench


def asha(bench: Bench) -> None:
    label, log = bench.log("office")
    dataset, model = bench.prepare(log), "--model=sasrec+uf"
    single = bench.command("train", dataset, model, out=bench.fresh())
    sweep = bench.command("tune", dataset, model, "--grid=ufrec", "--search=asha", out=(out := bench.fresh()))
    trials = pq.read_table(out / "trials.parquet").to_pylist()
    (best,) = (trial for trial in trials if trial["best"])
    table.heading(f"UFRec's grid under ASHA, {label}", "", "Seconds", "Runs", "Epochs", "Validation NDCG@10")
    default = single.metrics["validation"]["all"]["ndcg@10"]
    table.row("One run", f"{single.seconds:.0f}", 1, len(single.metrics["epochs"]), f"{default:.4f}")
    table.row(
        f"{len(trials)} points",
        f"{sweep.seconds:.0f}",
        f"{sweep.seconds / single.seconds:.1f}",
        sum(trial["epochs"] for trial in trials),
        f"{best['validation_ndcg@10']:.4f}",
    )
    print(f"\nTrials by epochs: {sorted(Counter(trial['epochs'] for trial in trials).items())}")
    print(f"The default, as a trial: {trials[0]}\nThe winner: {best}")


def fixed_cost(bench: Bench) -> None:
    """The wall time that one more trial adds, one at a time, when it has next to nothing to train on."""
    dataset = bench.prepare(bench.synthetic_log(".txt", users=50, items=50, events=400))
    seconds = {}
    for trials in (2, 42):
        (grid := bench.fresh(".yaml")).write_text(f"seed: {list(range(trials))}\ntrain.epochs: 1")
        options = "--model=ufrec", "--grid", grid, "--cpus-per-worker=2"
        seconds[trials] = bench.command("tune", dataset, *options, out=(out := bench.fresh())).seconds
    inside = median(pq.read_table(out / "trials.parquet")["seconds"].to_pylist())
    table.heading(
        "A reused trial of one step", "2 trials, s", "42 trials, s", "Each further one", "Of that, in it"
    )
    table.row(
        *(f"{s:.1f}" for s in seconds.values()), f"{(seconds[42] - seconds[2]) / 40:.2f}", f"{inside:.2f}"
    )


def dictionary(bench: Bench) -> None:
    keys = "model.atoms", "model.gru", "model.dim"
    table.heading("S2PNM's grid on Instant Video", *keys, "Validation RMSE")
    if not (log := bench.data / "ratings/amazon-instant-video/ratings_5core.csv").exists():
        table.row("absent")
        return
    sweep = bench.command(
        "tune", bench.prepare(log), "--grid=s2pnm", "--task=rating", out=(out := bench.fresh())
    )
    for trial in (
        pq.read_table(out / "trials.parquet").sort_by([(key, "ascending") for key in keys]).to_pylist()
    ):
        table.row(*(trial[key] for key in keys), f"{trial['validation_rmse']:.4f}")
    print(f"\n{sweep.seconds:.0f} s")
