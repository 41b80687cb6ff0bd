"""`seqrec prepare` on long synthetic logs, beside RecBole."""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import table
from benchmarks.peers import environments
from seqrec.data.dataset import Dataset

MEMORY_CAP = 4 * 10**9
CORE = 5
RECBOLE_SECONDS = 400
_BATCH = 1_000_000


def write_log(path: Path, events: int) -> None:
    """A RecBole atomic file in order of time. Users and items grow with the log, and both have long tails."""
    rng = np.random.default_rng(0)
    users, items = events // 15, events // 100
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        file.write(b"user_id:token\titem_id:token\ttimestamp:float\n")
        for start in range(0, events, _BATCH):
            size = min(_BATCH, events - start)
            columns = {
                "user": (users * rng.random(size) ** 2).astype(np.int64),
                "item": np.minimum(rng.exponential(items / 5, size) * rng.random(size), 10 * items).astype(
                    np.int64
                ),
                "time": 1_500_000_000 + (start + np.arange(size)) * 100_000_000 // events,
            }
            pyarrow.csv.write_csv(
                pa.table(columns), file, pyarrow.csv.WriteOptions(include_header=False, delimiter="\t")
            )


def prepare(log: Path, out: Path, cap: int = MEMORY_CAP, status: int = 0) -> tuple[float, float]:
    """The whole command's seconds and peak GB, with its memory capped by the kernel."""
    options = f"--min-user-events={CORE}", f"--min-item-events={CORE}", "--split=leave-one-out"
    started = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "seqrec", "prepare", log, "--out", out, *options],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (cap, cap)),
    ) as process:
        printed = process.stderr.read()
        _, ended, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(ended) != status or (status and "a line of over" not in printed):
        raise subprocess.SubprocessError(printed)
    return time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9


def refusals(scratch: Path) -> None:
    table.heading("Refusing a line of 1 GB under a cap of 1 GB", "File", "Its MB", "Seconds", "Peak GB")
    for name in ("line.csv", "line.csv.gz", "line.csv.zst"):
        with pa.output_stream(path := scratch / name) as file:
            file.write(b"user,item\n1,")
            for _ in range(1000):
                file.write(b"x" * 10**6)
        table.row(name, path.stat().st_size / 1e6, *prepare(path, scratch / "refused", 10**9, status=2))
        path.unlink()


def compare(scratch: Path, sizes: tuple[int, ...] = (10_000_000, 100_000_000), alone: bool = False) -> None:
    """RecBole gets the first log only."""
    refusals(scratch)
    columns = (
        "Events",
        "Tool",
        "Seconds",
        "Times the first row",
        "Peak GB",
        "Users, items, events kept",
        "Again, s",
    )
    table.heading(f"Preparing a synthetic log to its {CORE}-core, split by leave-one-out", *columns)
    first = 0.0
    for events in sizes:
        log, out = scratch / str(events) / "log" / "log.inter", scratch / str(events) / "dataset"
        write_log(log, events)
        seconds, peak = prepare(log, out)
        manifest, first = Dataset.open(out).manifest, first or seconds
        kept = " / ".join(f"{count:,}" for count in (manifest.users, manifest.items, manifest.events))
        table.row(events, "seqrec", seconds, f"{seconds / first:.2f}", peak, kept, prepare(log, out)[0])
    if alone:
        return
    log = scratch / str(sizes[0]) / "log" / "log.inter"
    driver = environments.python_of("recbole"), environments.HERE / "run_recbole_prepare.py"
    options = f"--log={log}", f"--core={CORE}", f"--seconds={RECBOLE_SECONDS}"
    peer = json.loads(subprocess.check_output([*driver, *options], cwd=scratch).splitlines()[-1])
    for step in peer["steps"]:
        kept = " / ".join(f"{count:,}" for count in peer["kept"])
        table.row(
            sizes[0],
            f"RecBole, {step['name']}",
            step["seconds"],
            step["seconds"] / first,
            step["peak_gb"],
            kept,
            "",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("millions", nargs="*", type=float, default=[10, 100], help="the sizes of the logs")
    parser.add_argument("--alone", action="store_true", help="without RecBole")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="seqrec-bench-") as folder:
        compare(Path(folder), tuple(int(size * 1e6) for size in arguments.millions), arguments.alone)
