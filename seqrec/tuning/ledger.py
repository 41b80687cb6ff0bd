"""What is known of a sweep's trials. It is kept as JSON, so restoring a sweep runs no code."""

import heapq
import json
import logging
from collections import defaultdict
from dataclasses import dataclass
from functools import reduce
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from seqrec import storage
from seqrec.artifacts.manifests import Lead
from seqrec.artifacts.run_folder import CHECKPOINTS, SCORES
from seqrec.config import Config
from seqrec.errors import SeqrecError
from seqrec.evaluation.scores_file import read_scores
from seqrec.evaluation.statistics import difference
from seqrec.inference.sweep import TABLE
from seqrec.storage import Location
from seqrec.storage.lease import Lease
from seqrec.training.trial import Outcome, metric_of
from seqrec.tuning.grid import Grid, Point

TRIALS, RECORD = "trials", "trial.json"
DONE = ("finished", "stopped")
"""A trial in any other state is taken up again when the sweep resumes."""
REDUCTION = 4
RUNGS = tuple(2 * REDUCTION**power for power in range(10))
"""ASHA keeps about a quarter of the trials at epochs 2, 8, 32 and so on."""

logger = logging.getLogger("seqrec")


class Standing(NamedTuple):
    """Of a point in a scope. The least is the best."""

    failed: bool
    """Whether a seed of it has."""
    demerit: float
    """Its mean merit, negated."""
    keeps_seen: bool
    """Of two scopes that score alike, a run is served without the seen items."""
    point_number: int
    scope: str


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
    """All trials are compared in one scope: that of the best score so far, as the winner will be served."""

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
        if trial.outcome.scopes and not outcome.scopes:  # a restart, or a failure, unlearns nothing
            status = "out of time" if outcome.status == "skipped" else outcome.status
            outcome = trial.outcome.model_copy(update={"status": status, "error": outcome.error})
        trial.outcome = outcome.model_copy(update={"rungs": trial.outcome.rungs | outcome.rungs})
        self._enter(trial.point_number)
        self.checkpointed.add(number)
        if outcome.status != "running":
            lease.check()
            storage.write_json(trial.folder / RECORD, trial.outcome.model_dump())
            self._prune(trial)

    def leader(self) -> Trial | None:
        """The first trial that counts of the point with the best mean."""
        best = self._best()
        return self._counted(best.point_number)[0] if best else None

    @property
    def scope(self) -> str:
        return best.scope if (best := self._best()) else "unseen"

    def scores(self, trial: Trial) -> dict[str, float]:
        """Empty if it has none yet."""
        return trial.outcome.scopes.get(self.scope, {})

    def passes(self, number: int, rung: int) -> bool:
        """ASHA's rule. Tune's scheduler has one fixed metric, and forgets its bar in a restart."""
        scope = self.scope
        merits = {t.number: t.outcome.rungs[rung][scope] for t in self.trials if rung in t.outcome.rungs}
        own = merits.pop(number)
        return not merits or own >= float(np.quantile(list(merits.values()), 1 - 1 / REDUCTION))

    def lead(self) -> Lead | None:
        """The leader's over the next best point, by a paired test on the validation users that all share."""
        scope = self.scope
        standings = sorted(
            s for point in self.by_point for s in self._standings_of(point) if s.scope == scope
        )
        if len(standings) < 2:
            return None
        first, second = (self._counted(standing.point_number) for standing in standings[:2])
        try:
            outcomes = [read_scores(trial.folder / SCORES, "validation") for trial in first + second]
        except SeqrecError:
            logger.warning(f"A trial's {SCORES} is damaged, so the winner's lead cannot be told from noise")
            return None
        users = reduce(np.intersect1d, (each.columns["user"] for each in outcomes))
        metric = metric_of(self.scores(first[0]))
        seeds = [each.take(np.isin(each.columns["user"], users)).per_user(scope, metric) for each in outcomes]
        found = difference(seeds[: len(first)], seeds[len(first) :])
        return Lead(
            runner_up=second[0].number,
            metric=metric,
            difference=found.mean,
            p=found.p,
            within_noise=not found.clear(),
        )

    def _counted(self, point_number: int) -> list[Trial]:
        """A seed that was cut short counts only if none ended."""
        scored = [t for t in self.by_point[point_number] if t.outcome.scopes and t.outcome.status != "failed"]
        return [t for t in scored if t.outcome.status in DONE] or scored

    def _standings_of(self, point_number: int) -> list[Standing]:
        failed = any(t.outcome.status == "failed" for t in self.by_point[point_number])
        merits = [trial.outcome.merits for trial in self._counted(point_number)]
        return [
            Standing(failed, -fmean(seed[scope] for seed in merits), scope == "all", point_number, scope)
            for scope in (merits[0] if merits else ())
        ]

    def _enter(self, point_number: int) -> None:
        if standings := self._standings_of(point_number):
            heapq.heappush(self._standings, min(standings))

    def _best(self) -> Standing | None:
        while self._standings:
            if (best := self._standings[0]) in self._standings_of(best.point_number):
                return best
            heapq.heappop(self._standings)
        return None

    def write_table(self, winner: Trial | None = None) -> None:
        keys = dict.fromkeys(key for trial in self.trials for key in trial.point.values)
        outcomes, scores = [trial.outcome for trial in self.trials], list(map(self.scores, self.trials))
        metrics = dict.fromkeys(name for each in scores for name in each)
        columns = {"trial": [trial.number for trial in self.trials]}
        columns |= {key: _column([trial.point.values.get(key) for trial in self.trials]) for key in keys}
        columns |= {"seed": [trial.seed for trial in self.trials]}
        for name in ("status", "epochs", "best_epoch", "seconds"):
            columns[name] = [getattr(outcome, name) for outcome in outcomes]
        columns |= {f"validation_{name}": _column([each.get(name) for each in scores]) for name in metrics}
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
    """A record that is damaged, or lacks its scores by scope, only means that its trial runs again."""
    try:
        outcome = Outcome.model_validate_json(path.read_bytes())
    except ValidationError:
        return None
    return None if outcome.status in DONE and not outcome.scopes else outcome


def _column(values: list[Any]) -> Any:
    """Numbers, truth values or text as they are; any mixture as JSON."""
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) <= 1 and kinds <= {float, bool, str}:
        return values
    return [None if value is None else json.dumps(value, default=str) for value in values]
