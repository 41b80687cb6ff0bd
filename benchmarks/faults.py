"""Runs that are broken again and again, beside the unbroken one."""

import json
import random
import re
import time
from typing import Any

from benchmarks import table
from benchmarks.bench import Bench
from tests.servers import Command, S3Server

KILLS, OUTAGE_SECONDS = 20, 30
OPTIONS = "--model=ufrec", "--set=train.epochs=12", "--checkpoint-seconds=0", "--no-refit"
COMPARED = "Final loss", "Unbroken", "Weights and lists"


def kills(bench: Bench) -> None:
    """kill -9 of `seqrec run`: every fourth while it starts and prepares, the others while it trains."""
    label, log = bench.log("office")
    whole, out, moments = bench.fresh(), bench.fresh(), random.Random(0)
    unbroken = bench.command("run", log, *OPTIONS, out=whole)
    landed, places = 0, set()
    for number in range(KILLS):
        with Command.seqrec("run", log, *OPTIONS, "--out", out) as command:
            if number % 4:
                command.says("Training")
            time.sleep(moments.uniform(0, 1.3 * unbroken.epoch_seconds if number % 4 else 3))
            landed += command.process.poll() is None and not (out / "manifest.json").exists()
            places |= set(re.findall("Resuming.*", command.output))
    resumed = bench.command("run", log, *OPTIONS, out=out)
    same = all(
        (out / name).read_bytes() == (whole / name).read_bytes()
        for name in ("model/weights.safetensors", "recommendations.parquet")
    )
    table.heading(f"Kills at random moments, {label}", "Kills", "Places resumed from", *COMPARED)
    table.row(landed, len(places), *_compared(resumed.metrics, unbroken.metrics, same))


def outage(bench: Bench) -> None:
    label, log = bench.log("office")
    with S3Server() as server:
        bucket = server.new_bucket()
        for name in ("unbroken", "broken"):
            words = "run", log, *OPTIONS, f"--out={bucket}/{name}"
            with Command.seqrec(*words, environment=server.environment) as command:
                if name == "broken":
                    command.says("epoch   2")
                    with server.away():
                        time.sleep(OUTAGE_SECONDS)
                command.ends()
        objects = server.objects(bucket)
    same = all(
        objects[f"broken/{name}"] == objects[f"unbroken/{name}"]
        for name in ("model/weights.safetensors", "recommendations.parquet")
    )
    metrics = (json.loads(objects[f"{name}/metrics.json"]) for name in ("broken", "unbroken"))
    table.heading(f"S3 away, without a restart, {label}", "Seconds", *COMPARED)
    table.row(OUTAGE_SECONDS, *_compared(next(metrics), next(metrics), same))


def _compared(broken: dict[str, Any], unbroken: dict[str, Any], same: bool) -> list[str]:
    losses = [f"{metrics['epochs'][-1]['loss']:.9f}" for metrics in (broken, unbroken)]
    return [*losses, "equal" if same else "DIFFERENT"]
