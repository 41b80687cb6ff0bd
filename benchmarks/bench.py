"""What the benchmarks share: their logs, a scratch folder, and measured commands."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
import psutil
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

import seqrec
from benchmarks import synthetic
from seqrec.data.dataset import Dataset

SHAPES = {
    "office": {"users": 4_905, "items": 2_420, "events": 53_258},
    "beauty": synthetic.BEAUTY_SHAPE,
    "sports": {"users": 35_598, "items": 18_357, "events": 296_337},
    "ml-latest-small": {"users": 610, "items": 9_724, "events": 100_836},
}
TEXT = pyarrow.csv.WriteOptions(include_header=False, delimiter=" ")


@dataclass(frozen=True)
class Measured:
    seconds: float
    peak_gb: float
    """Of the command's largest process."""
    out: Path | None

    @property
    def metrics(self) -> dict[str, Any]:
        assert self.out is not None
        return json.loads((self.out / "metrics.json").read_text())

    @property
    def epoch_seconds(self) -> float:
        return median(epoch["seconds"] for epoch in self.metrics["epochs"])

    @property
    def targets_per_second(self) -> float:
        return self.metrics["epochs"][0]["targets"] / self.epoch_seconds


@dataclass
class Bench:
    data: Path
    scratch: Path
    made: int = 0

    def fresh(self, suffix: str = "") -> Path:
        self.made += 1
        return self.scratch / f"{self.made}{suffix}"

    def log(self, name: str) -> tuple[str, Path]:
        """A public set as `user item` text, with its label; if it is absent, a synthetic log of its size."""
        path, ratings = self.data / "ufrec" / f"{name}.txt", self.data / "ratings" / name / "ratings.csv"
        if path.exists():
            return name, path
        if ratings.exists():
            events = (
                duckdb.read_csv(str(ratings)).order("userId, timestamp, movieId").select("userId, movieId")
            )
            pyarrow.csv.write_csv(events.to_arrow_table(), path := self.fresh(".txt"), TEXT)
            return name, path
        return f"synthetic {name}", self.synthetic_log(".txt", **SHAPES[name])

    def synthetic_log(self, suffix: str, **shape: int) -> Path:
        histories, path = synthetic.histories(**shape), self.fresh(suffix)
        events = pa.table({"user": histories.owners, "item": histories.items})
        if suffix == ".txt":
            pyarrow.csv.write_csv(events, path, TEXT)
        else:
            pq.write_table(events, path)
        return path

    def prepare(self, log: Path) -> Dataset:
        return seqrec.prepare(log, self.fresh())

    def command(self, *arguments: object, out: Path | None = None) -> Measured:
        """Time `seqrec ARGUMENTS [--out OUT]`."""
        words = [os.fspath(word) if isinstance(word, os.PathLike) else str(word) for word in arguments]
        words += ["--out", str(out)] if out else []
        printed, peak, started = self.fresh(".log"), 0, time.perf_counter()
        with printed.open("w") as sink:
            process = psutil.Popen([sys.executable, "-m", "seqrec", *words], stdout=sink, stderr=sink)
            while process.poll() is None:
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        peak = max(peak, member.memory_info().rss)
                with suppress(psutil.TimeoutExpired):
                    process.wait(1)
        if process.returncode:
            raise subprocess.SubprocessError(printed.read_text())
        return Measured(time.perf_counter() - started, peak / 1e9, out)

    def train(self, dataset: Dataset, epochs: int, *options: object) -> Measured:
        usual = "--model=sasrec+uf", "--no-report", f"--set=train.epochs={epochs}"
        return self.command("train", dataset, *usual, *options, out=self.fresh())
