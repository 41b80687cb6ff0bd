"""What one very long history costs `seqrec run`, beside 2,000 short ones. The logs are synthetic."""

import argparse
import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks import table

USERS, EVENTS, ITEMS = 2000, 20_000, 500
"""Of the short histories."""
SPLITS, VARIETIES = ("time", "leave-one-out"), ("few", "many")


def write_log(path: Path, length: int, variety: str) -> None:
    """The long history spans the whole log, and draws on 50 items or on as many as it has events."""
    rng = np.random.default_rng(0)
    users = np.append(rng.integers(1, USERS + 1, EVENTS), np.full(length, USERS + 1))
    own = rng.integers(50 if variety == "few" else length, size=length)
    items = np.append(rng.zipf(1.2, EVENTS) % ITEMS, own)
    times = 1_600_000_000 + rng.integers(10**8, size=len(users))
    pq.write_table(pa.table({"user": users, "item": items, "time": times}), path)


def cost(*arguments: str | Path) -> tuple[float, float]:
    """The CPU seconds and the peak gigabytes of a command that runs in one process, on Linux."""
    command = [sys.executable, "-m", "seqrec", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.SubprocessError(printed)
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.long_history", description=__doc__, epilog="Other options go to seqrec."
    )
    parser.add_argument("--events", type=int, nargs="+", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--items", choices=VARIETIES, nargs="+", default=VARIETIES)
    parser.add_argument("--split", choices=SPLITS, nargs="+", default=SPLITS)
    parser.add_argument("--model", default="popular")
    given, others = parser.parse_known_args()
    table.heading(f"seqrec run --model {given.model}", "Split", "Items", "Events", "CPU seconds", "Peak GB")
    for split, variety, length in itertools.product(given.split, given.items, given.events):
        with tempfile.TemporaryDirectory(prefix="seqrec-bench-") as scratch:
            write_log(log := Path(scratch) / "log.parquet", length, variety)
            options = f"--out={scratch}/run", f"--model={given.model}", f"--split={split}", *others
            table.row(split, variety, length, *cost("run", log, *options))
