"""Our own paths: the command line, Python and Ray."""

import timeit
from collections.abc import Callable
from dataclasses import replace

import numpy as np

import seqrec
from benchmarks import padded, s2pnm_speed, table
from benchmarks.bench import Bench
from seqrec.data.shards import read_training


def seconds(call: Callable[..., object], *arguments: object, **options: object) -> float:
    return timeit.timeit(lambda: call(*arguments, **options), number=1)


def steps(bench: Bench) -> None:
    table.heading("Each step, in seconds", "Log", "Step", "Command line", "Python")
    table.row("", "--help", min(bench.command("--help").seconds for _ in range(3)), "")
    large = bench.synthetic_log(".txt", users=100_000, items=2_000, events=1_000_000)
    for label, log in [bench.log("office"), bench.log("sports"), ("synthetic, 1M events", large)]:
        prepared = bench.command("prepare", log, out=bench.fresh())
        table.row(label, "prepare", prepared.seconds, seconds(bench.prepare, log))
        trained = bench.command(
            "train", prepared.out, "--model=sasrec", "--set=train.epochs=1", out=bench.fresh()
        )
        run = seqrec.load(trained.out)
        history = run.bundle.item_ids[:5].to_pylist()
        table.row("", "train: one epoch and all evaluation", trained.seconds, trained.metrics["seconds"])
        table.row(
            "",
            "evaluate validation and test",
            bench.command("evaluate", run).seconds,
            seconds(seqrec.evaluate, run),
        )
        everyone = bench.command("recommend", run, out=bench.fresh(".parquet")).seconds
        table.row(
            "",
            "recommend for every user",
            everyone,
            seconds(run.write_recommendations, bench.fresh(".parquet")),
        )
        one = bench.command("recommend", run, "--history", ",".join(history)).seconds
        table.row("", "recommend for one history", one, seconds(run.recommend, history))


def on_ray(bench: Bench) -> None:
    label, log = bench.log("beauty")
    dataset = bench.prepare(log)
    table.heading(
        f"UFRec on {label}", "Runtime", "Epoch, s", "Start and end, s", "Epoch against the row above"
    )
    for first, second in [
        ([], ["--workers=1"]),
        (["--workers=1", "--cpus-per-worker=1"], ["--workers=2", "--cpus-per-worker=1"]),
    ]:
        above = None
        for options in (first, second):
            run = bench.train(dataset, 3, *options)
            ratio = f"{run.epoch_seconds / above:.2f}× the time" if above else ""
            table.row(
                " ".join(options) or "one process",
                run.epoch_seconds,
                run.seconds - run.metrics["seconds"],
                ratio,
            )
            above = run.epoch_seconds


def versus_padded(bench: Bench) -> None:
    label, log = bench.log("beauty")
    padded.compare(label, read_training(bench.prepare(log).shards))


def s2pnm_versus_padded(bench: Bench) -> None:
    """Ratings do not affect the time, so all are 4."""
    label, log = bench.log("ml-latest-small")
    training = read_training(bench.prepare(log).shards)
    s2pnm_speed.compare(label, replace(training, ratings=np.full(len(training.items), 4, np.float32)))
