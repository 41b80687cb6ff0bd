"""Systems against a baseline, on the same users. docs/comparing.md explains the test."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from seqrec.data.shards import Part
from seqrec.errors import SeqrecError
from seqrec.evaluation import evaluator, ranking, rating
from seqrec.evaluation.options import CompareOptions
from seqrec.evaluation.outcomes import RANKING_METRICS, RATING_METRICS
from seqrec.evaluation.statistics import Estimate, difference, holm
from seqrec.inference.run import Run
from seqrec.report.common import Common
from seqrec.report.scores import outcomes_of
from seqrec.report.systems import System, systems_of

Cell = tuple[str, str]
"""A scope and a metric."""
PROTOCOL_WORDS = {"dataset_hash": "dataset", "query_time": "use of the target's time"}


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
    for row, found in zip(
        rows, judged(estimates, [row["metric"] for row in rows], options.alpha), strict=True
    ):
        row |= found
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
    ignored = ("dataset_hash", "split") if rescored else ()
    first, *others = ({k: v for k, v in run.metrics["protocol"].items() if k not in ignored} for run in runs)
    for run, other in zip(runs[1:], others, strict=True):
        if keys := [key for key in first | other if first.get(key) != other.get(key)]:
            keys = ["task"] if "task" in keys else keys
            found = " and ".join(
                f"{PROTOCOL_WORDS.get(key, key)} ({_shown(first, key)}, against {_shown(other, key)})"
                for key in keys
            )
            fix = "compare runs of one task, and that are all told the time or all not"
            if set(keys) <= {"dataset_hash", "split"}:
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


def main_metric(run: Run) -> str:
    return "rmse" if run.metrics["protocol"]["task"] == "rating" else "ndcg@10"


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
