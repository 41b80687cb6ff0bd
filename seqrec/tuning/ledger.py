"""What is known of a sweep's trials. It is kept as JSON, so restoring a sweep runs no code."""

import heapq
import json
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from seqrec import storage
from seqrec.artifacts.run_folder import CHECKPOINTS
from seqrec.config import Config
from seqrec.inference.sweep import TABLE
from seqrec.storage import Location
from seqrec.storage.lease import Lease
from seqrec.training.trial import Outcome, merit
from seqrec.tuning.grid import Grid, Point

TRIALS, RECORD = "trials", "trial.json"
DONE = ("finished", "stopped")
"""A trial in any other state is taken up again when the sweep resumes."""
Standing = tuple[bool, float, int]
"""Whether a seed of a point has failed, its mean merit negated, and its number. The least is the best."""


@dataclass
class Trial:
    number: int
    point_number: int
    point: Point
    seed: int
    folder: Location
    outcome: Outcome

    @property
    def config(self) -> Config:
        assert self.point.config is not None
        return self.point.config.model_copy(update={"seed": self.seed})


class Ledger:
    def __init__(self, grid: Grid, folder: Location) -> None:
        """With the outcomes that `folder` holds."""
        self.folder = folder
        self.trials: list[Trial] = []
        self.by_point: dict[int, list[Trial]] = defaultdict(list)
        stored = storage.listing(folder / TRIALS, recursive=True)
        for index, point in enumerate(grid.points):
            for seed in grid.seeds:
                number = len(self.trials)
                place = folder / TRIALS / f"{number:04d}"
                outcome = _read(place / RECORD) if place / RECORD in stored else None
                outcome = outcome or Outcome(
                    status="failed" if point.problem else "waiting", error=point.problem
                )
                self.trials.append(Trial(number, index, point, seed, place, outcome))
                self.by_point[index].append(self.trials[-1])
        self.checkpointed = {t.number for t in self.trials if t.folder / CHECKPOINTS in stored}
        self._standings: list[Standing] = []
        """A heap. An entry that is out of date is dropped when it comes to the top."""
        for point_number in self.by_point:
            self._enter(point_number)
        self._leader = self.leader()

    def record(self, number: int, outcome: Outcome, lease: Lease) -> None:
        trial = self.trials[number]
        if trial.outcome.validation and not outcome.validation:  # a restart, or a failure, unlearns nothing
            status = "out of time" if outcome.status == "skipped" else outcome.status
            outcome = trial.outcome.model_copy(update={"status": status, "error": outcome.error})
        trial.outcome = outcome
        self._enter(trial.point_number)
        self.checkpointed.add(number)
        if outcome.status != "running":
            lease.check()
            storage.write_json(trial.folder / RECORD, outcome.model_dump())
            self._prune(trial)

    def leader(self) -> Trial | None:
        """The first trial that counts of the point with the best mean."""
        while self._standings:
            standing, counted = self._standing(self._standings[0][-1])
            if standing == self._standings[0]:
                return counted[0]
            heapq.heappop(self._standings)
        return None

    def _standing(self, point_number: int) -> tuple[Standing | None, list[Trial]]:
        """With the trials that count. A seed that was cut short counts only if none ended."""
        trials = self.by_point[point_number]
        scored = [t for t in trials if t.outcome.validation and t.outcome.status != "failed"]
        if not (counted := [t for t in scored if t.outcome.status in DONE] or scored):
            return None, []
        failed = any(t.outcome.status == "failed" for t in trials)
        return (failed, -fmean(merit(t.outcome.validation) for t in counted), point_number), counted

    def _enter(self, point_number: int) -> None:
        if standing := self._standing(point_number)[0]:
            heapq.heappush(self._standings, standing)

    def write_table(self, winner: Trial | None = None) -> None:
        keys = dict.fromkeys(key for trial in self.trials for key in trial.point.values)
        metrics = dict.fromkeys(name for trial in self.trials for name in trial.outcome.validation)
        outcomes = [trial.outcome for trial in self.trials]
        columns = {"trial": [trial.number for trial in self.trials]}
        columns |= {key: _column([trial.point.values.get(key) for trial in self.trials]) for key in keys}
        columns |= {"seed": [trial.seed for trial in self.trials]}
        for name in ("status", "epochs", "best_epoch", "seconds"):
            columns[name] = [getattr(outcome, name) for outcome in outcomes]
        columns |= {
            f"validation_{name}": _column([o.validation.get(name) for o in outcomes]) for name in metrics
        }
        columns["best"] = [trial is winner for trial in self.trials]
        columns["error"] = pa.array([outcome.error for outcome in outcomes], pa.string())
        with storage.staged(self.folder / TABLE) as scratch:
            pq.write_table(pa.table(columns), scratch)

    def drop_checkpoints(self, numbers: set[int]) -> None:
        for number in numbers:
            storage.remove(self.trials[number].folder / CHECKPOINTS)
        self.checkpointed -= numbers

    def _prune(self, ended: Trial) -> None:
        """Keep checkpoints to resume from, and those that the winner's run may yet start from."""
        former, self._leader = self._leader, self.leader()
        spent = set()
        for trial in [*self.by_point[ended.point_number], *([former] if former else [])]:
            if trial is self._leader or trial.number not in self.checkpointed:
                continue
            first, *_ = siblings = self.by_point[trial.point_number]
            settled = trial.outcome.status == "stopped" or all(t.outcome.status in DONE for t in siblings)
            if trial.outcome.status in DONE and (settled or trial is not first):
                spent.add(trial.number)
        self.drop_checkpoints(spent)


def _read(path: Location) -> Outcome | None:
    """A damaged record only means that its trial runs again."""
    try:
        return Outcome.model_validate_json(path.read_bytes())
    except ValidationError:
        return None


def _column(values: list[Any]) -> Any:
    """Numbers, truth values or text as they are; any mixture as JSON."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) <= 1 and kinds <= {float, bool, str}:
        return values
    return [None if value is None else json.dumps(value, default=str) for value in values]
