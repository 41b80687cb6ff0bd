"""Systems against a baseline, on the same users. `evaluation.statistics` has the test."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from seqrec.artifacts.run_folder import stored_config
from seqrec.data.dataset import Dataset
from seqrec.data.shards import Part
from seqrec.errors import SeqrecError
from seqrec.evaluation import evaluator, ranking, rating
from seqrec.evaluation.options import CompareOptions
from seqrec.evaluation.outcomes import RANKING_METRICS, RATING_METRICS, Outcomes
from seqrec.evaluation.statistics import Estimate, difference, holm
from seqrec.inference.run import Run
from seqrec.models.config import ModelConfig
from seqrec.report.scores import main_metric, outcomes_of

Cell = tuple[str, str]
"""A scope and a metric."""
OF_THE_DATASET = ("dataset_hash", "split", "first_events")
PROTOCOL_WORDS = {"dataset_hash": "dataset", "query_time": "use of the target's time"}

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Comparison:
    rows: list[dict[str, Any]]
    """One for each system but the first, each scope and each metric."""
    users: int
    options: CompareOptions
    notes: list[str]

    @property
    def table(self) -> pa.Table:
        return pa.Table.from_pylist(self.rows)

    @property
    def better(self) -> bool:
        """Whether every system is significantly better than the first, in all that was compared."""
        return all(row["verdict"] == "better" for row in self.rows)

    @property
    def summary(self) -> str:
        """A line for each row."""
        words = {"better": "is better than", "worse": "is worse than", "unclear": "cannot be told from"}
        return "\n".join(
            "{system} {0} {baseline} in {metric} ({scope})".format(words[row["verdict"]], **row)
            for row in self.rows
        )


@dataclass(frozen=True)
class System:
    """Runs that differ only in their seed."""

    name: str
    runs: list[Run]

    @cached_property
    def steady(self) -> bool:
        """Whether its model draws no random numbers, and so is the same for every seed."""
        kind = stored_config(self.runs[0].path)["model"]["kind"]
        return not ModelConfig.kinds().get(kind, ModelConfig).seeded  # a plug-in need not be loaded


def systems_of(runs: Sequence[Run]) -> list[System]:
    """In order of first mention. If all the runs are of one system, each stands for itself.

    A seed that comes again starts another system: as a copy, it would make the noise look smaller.
    """
    groups, mentions = defaultdict[tuple[str, int], list[Run]](list), Counter[tuple[str, int]]()
    for run in runs:
        settings = stored_config(run.path)
        seed, others = settings.pop("seed"), repr(settings)
        groups[others, mentions[others, seed]].append(run)
        mentions[others, seed] += 1
    members = list(groups.values()) if len(groups) > 1 else [[run] for run in runs]
    return list(map(System, _names([group[0] for group in members]), members))


def _names(runs: list[Run]) -> list[str]:
    """The recipes, if these tell the runs apart; or else the folders, without what they have in common."""
    recipes = [run.metrics["model"] for run in runs]
    if len(set(recipes)) == len(runs):
        return recipes
    paths = [str(run.path).split("/") for run in runs]
    shared = 0
    while len({path[shared] for path in paths}) == 1 and shared + 1 < min(map(len, paths)):
        shared += 1
    return ["/".join(path[shared:]) for path in paths]


@dataclass(frozen=True)
class Common:
    """One dataset on which runs that were trained on different ones are compared."""

    dataset: Dataset
    runs: Sequence[Run]
    first_unseen: Callable[[Run], np.ndarray | None]
    """For each user, the position after the last held-out event that a run's served model has trained on."""

    def outcomes_of(self, run: Run, part: Part) -> Outcomes:
        """Without the users for whom any of the models has seen the answer."""
        if run.was_trained_on(self.dataset):
            outcomes = outcomes_of(run, part)
        else:
            evaluator.require_held_out(self.dataset, run.metrics["protocol"]["task"])
            outcomes = evaluator.score(replace(run).bundle, self.dataset, part)  # a copy's is not kept
        honest = outcomes.take(self._unseen_from[outcomes.columns["user"]] <= outcomes.columns["history"])
        if not len(honest):
            raise SeqrecError(
                f"every user of {self.dataset.path} has {part} events, or later ones, that a model "
                "was trained on; prepare a log that has newer events, or train the runs on this dataset"
            )
        if (left_out := len(outcomes.sizes) - len(honest.sizes)) and run is self.runs[0]:
            logger.warning(
                f"{left_out:,} of {len(outcomes.sizes):,} users are left out, "
                f"as a model was trained on their {part} events or on later ones"
            )
        return honest

    @cached_property
    def _unseen_from(self) -> np.ndarray:
        positions = np.zeros(self.dataset.manifest.users, np.int32)
        for run in self.runs:
            if not run.was_trained_on(self.dataset) and (own := self.first_unseen(run)) is not None:
                positions = np.maximum(positions, own)
        return positions


def compare_runs(runs: Sequence[Run], common: Common | None, options: CompareOptions) -> Comparison:
    """On a `common` dataset, or else on the one that they share."""
    if len(runs) < 2:
        raise SeqrecError("give at least two runs: the baseline, then those to compare with it")
    _require_one_protocol(runs, rescored=common is not None)
    cells, systems = _cells(runs[0], options), systems_of(runs)
    baseline, users = _scores(systems[0], cells, common, options.part)
    if len(users) < 2:
        raise SeqrecError(f"a paired test needs two users or more, and the {options.part} part has one")
    rows, estimates = list[dict[str, Any]](), []
    for system in systems[1:]:
        scores, _ = _scores(system, cells, common, options.part, users)
        steady = min(system, systems[0], key=lambda side: len(side.runs)).steady
        for cell in cells:
            estimates.append(difference(scores[cell], baseline[cell], options.alpha, steady))
            row = {"system": system.name, "seeds": len(system.runs), "baseline": systems[0].name}
            row |= {"baseline_seeds": len(systems[0].runs), "scope": cell[0], "metric": cell[1]}
            means = {"value": float(np.mean(scores[cell])), "baseline_value": float(np.mean(baseline[cell]))}
            rows.append(row | means)
    verdicts = judged(estimates, [row["metric"] for row in rows], options.alpha)
    rows = [row | verdict for row, verdict in zip(rows, verdicts, strict=True)]
    notes = dict.fromkeys(filter(None, (_seeds_note(systems[0], system) for system in systems[1:])))
    return Comparison(rows, len(users), options, list(notes))


def judged(estimates: Sequence[Estimate], metrics: Sequence[str], alpha: float) -> list[dict[str, Any]]:
    """A family of differences, each with its corrected p-value and its verdict."""
    rows = []
    for found, metric, corrected in zip(estimates, metrics, holm(estimates), strict=True):
        gained = (found.mean < 0) == (metric in RATING_METRICS)
        verdict = ("better" if gained else "worse") if corrected.clear(alpha) else "unclear"
        row = {"difference": found.mean, "low": found.low, "high": found.high}
        rows.append(row | {"p": found.p, "p_holm": corrected.p, "verdict": verdict})
    return rows


def _require_one_protocol(runs: Sequence[Run], rescored: bool) -> None:
    ignored = OF_THE_DATASET if rescored else ()
    first, *others = ({k: v for k, v in run.metrics["protocol"].items() if k not in ignored} for run in runs)
    for run, other in zip(runs[1:], others, strict=True):
        if keys := [key for key in first | other if first.get(key) != other.get(key)]:
            keys = ["task"] if "task" in keys else keys
            found = " and ".join(
                f"{PROTOCOL_WORDS.get(key, key)} ({_shown(first, key)}, against {_shown(other, key)})"
                for key in keys
            )
            fix = "compare runs of one task, and that are all told the time or all not"
            if set(keys) <= set(OF_THE_DATASET):
                fix = "train them on one dataset, or score both on one with --dataset"
            raise SeqrecError(f"{runs[0].path} and {run.path} differ in their {found}; {fix}")


def _shown(protocol: Mapping[str, str], key: str) -> str:
    return protocol[key][:12] if key == "dataset_hash" else protocol.get(key, "none")


def _cells(baseline: Run, options: CompareOptions) -> list[Cell]:
    rated, deepest = baseline.metrics["protocol"]["task"] == "rating", max(ranking.CUTOFFS)
    offered = rating.SCOPES if rated else tuple(ranking.SCOPES)
    for scope in (scope for scope in options.scopes if scope not in offered):
        raise SeqrecError(f"these runs have no scope {scope!r}; choose {' or '.join(offered)}")
    for metric in options.metrics:
        cut = re.fullmatch(rf"(?:{'|'.join(RANKING_METRICS)})@([1-9][0-9]?)", metric)
        if not (metric in RATING_METRICS if rated else cut and int(cut[1]) <= deepest):
            choice = f"{', '.join(RANKING_METRICS)} with @1 to @{deepest}, such as ndcg@10"
            choice = " or ".join(RATING_METRICS) if rated else choice
            raise SeqrecError(f"these runs have no metric {metric!r}; choose {choice}")
    scopes = options.scopes or [evaluator.served_scope(baseline.metrics["validation"])]
    return [(scope, metric) for scope in scopes for metric in options.metrics or [main_metric(baseline)]]


def _scores(
    system: System, cells: list[Cell], common: Common | None, part: Part, users: np.ndarray | None = None
) -> tuple[dict[Cell, list[np.ndarray]], np.ndarray]:
    """For each cell, each seed's scores of the users, who must be `users` if these are given."""
    scores: dict[Cell, list[np.ndarray]] = {cell: [] for cell in cells}
    for run in system.runs:
        outcomes = common.outcomes_of(run, part) if common else outcomes_of(run, part)
        scored = np.unique(outcomes.columns["user"])
        if users is not None and not np.array_equal(users, scored):
            raise SeqrecError(
                f"{run.path} was scored on other users than the baseline; score both on one --dataset"
            )
        users = scored
        for cell in cells:
            scores[cell].append(outcomes.per_user(*cell))
    assert users is not None
    return scores, users


def _seeds_note(*pair: System) -> str | None:
    noisy = [system for system in pair if not system.steady]
    if not (lone := [system for system in noisy if len(system.runs) == 1]):
        return None
    if len(lone) < len(noisy):
        return f"Only one seed of {lone[0].name}: it is taken to vary as much as the other side's seeds do."
    return (
        "With one seed each, this compares the trained models and not their settings: "
        "another seed may differ too. Add runs with other seeds to count that noise."
    )
