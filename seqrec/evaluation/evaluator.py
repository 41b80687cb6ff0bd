"""Evaluation shared among the workers: each adds up its own users, and the sums are divided once."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from seqrec.artifacts.bundle import Bundle
from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN
from seqrec.data.shards import Part
from seqrec.devices import upload
from seqrec.errors import Diverged, SeqrecError
from seqrec.evaluation.apart import Apart
from seqrec.evaluation.held_out import HeldOut, held_out
from seqrec.evaluation.outcomes import FACTS, Outcomes
from seqrec.evaluation.ranking import SCOPES, RankingMeasure, coverage
from seqrec.evaluation.rating import RatingMeasure
from seqrec.ranking.ranker import Ranker
from seqrec.registry import Task
from seqrec.runtime import Runtime

Measure = RankingMeasure | RatingMeasure
Keep = Callable[[Outcomes], None]
PARTS: tuple[Part, ...] = ("validation", "test")
COUNTS = ("users", "events", "users_without_history", "events_of_unknown_items")


@dataclass(frozen=True)
class Scores:
    counts: dict[str, int]
    metrics: dict[str, Any]
    offers: np.ndarray
    """For each scope, how often each item was recommended."""


def ranking_measure(dataset: Dataset, scopes: tuple[str, ...] = tuple(SCOPES)) -> RankingMeasure:
    split = dataset.manifest.split
    return RankingMeasure(split.name == "user-fraction", scopes, split.firsts_apart)


def measure_of(ranker: Ranker, dataset: Dataset, scopes: tuple[str, ...] = tuple(SCOPES)) -> Measure:
    return RatingMeasure() if ranker.model.scale else ranking_measure(dataset, scopes)


def evaluate(
    ranker: Ranker, groups: Iterable[HeldOut], measure: Measure, runtime: Runtime, keep: Keep | None = None
) -> Scores:
    """`keep` is given the outcomes of all workers, a group at a time."""
    sums, counts = np.zeros(measure.shape), np.zeros(len(COUNTS), np.int64)
    offers = np.zeros((len(measure.results), len(ranker.counts)), np.int64)
    for group in groups:
        outcomes, users = None, measure.scored(group)
        if len(users.begin):
            try:
                outcomes = measure.outcomes(ranker, users, offers)
                sums += measure.totals(outcomes)
            except Diverged:  # the other workers may have had finite scores, and wait for this one's sums
                sums += np.nan
        items = users.histories.items[users.events]
        counts += len(users.begin), len(items), (group.begin == 0).sum(), (items == UNKNOWN).sum()
        if keep:
            keep(_pooled(outcomes, measure, runtime))
    sums, counts, offers = (runtime.sum(torch.from_numpy(part)).numpy() for part in (sums, counts, offers))
    if not np.isfinite(sums).all():
        raise Diverged("the model's scores are not finite")
    return Scores(
        dict(zip(COUNTS, counts.tolist(), strict=True)), measure.metrics(sums, max(int(counts[0]), 1)), offers
    )


def _pooled(outcomes: Outcomes | None, measure: Measure, runtime: Runtime) -> Outcomes:
    """In order of user, so that the number of workers leaves no trace."""
    names = [*FACTS, *measure.results]
    mine = np.empty((0, len(names))) if outcomes is None else np.stack([*outcomes.columns.values()], 1)
    rows = runtime.gather(upload(mine, runtime.device, np.float64)).cpu().numpy()
    order = np.argsort(rows[:, 0], kind="stable")
    rows = rows[order]
    return Outcomes.typed(dict(zip(names, rows.T, strict=True)))


def outcomes_on(ranker: Ranker, groups: Iterable[HeldOut], measure: Measure) -> Outcomes:
    """In this process."""
    kept: list[Outcomes] = []
    evaluate(ranker, groups, measure, Runtime(ranker.model.device), kept.append)
    return Outcomes.joined(kept)


def score(bundle: Bundle, dataset: Dataset, part: Part) -> Outcomes:
    """A saved model's outcomes on any dataset."""
    if not dataset.manifest.split.events(part):
        raise SeqrecError(f"{dataset.path} has no {part} events to score")
    groups = held_out(dataset, part, Runtime(bundle.ranker.model.device), bundle)
    return outcomes_on(bundle.ranker, groups, measure_of(bundle.ranker, dataset))


def evaluate_parts(
    ranker: Ranker,
    dataset: Dataset,
    runtime: Runtime,
    bundle: Bundle | None = None,
    keep: Callable[[Part, Outcomes], None] | None = None,
) -> dict[str, Any]:
    """Validation and test metrics of every user, with the protocol that comparable runs must share."""
    measure, apart = measure_of(ranker, dataset), Apart()

    def note(part: Part, outcomes: Outcomes) -> None:
        if keep:
            keep(part, outcomes)
        if part == "test" and isinstance(measure, RankingMeasure):
            apart.add(outcomes)

    validation, test = (
        evaluate(ranker, held_out(dataset, part, runtime, bundle), measure, runtime, partial(note, part))
        for part in PARTS
    )
    results: dict[str, Any] = {
        "protocol": protocol_of(ranker, dataset),
        "users": test.counts["users"],
        "counts": {"validation": validation.counts, "test": test.counts},
        "validation": validation.metrics,
        "test": test.metrics,
    }
    if isinstance(measure, RankingMeasure):
        spreads = (coverage(offers, ranker.counts) for offers in test.offers)
        results["coverage"] = dict(zip(measure.scopes, spreads, strict=True))
        results["test_apart"] = apart.metrics()
        if measure.firsts_apart:
            firsts = (users.firsts() for users in held_out(dataset, "test", runtime, bundle))
            scores = evaluate(ranker, firsts, RankingMeasure(False, ("all",)), runtime)
            results["test_apart"]["first_events"] = {"events": scores.counts["events"], **scores.metrics}
    return results


def protocol_of(ranker: Ranker, dataset: Dataset) -> dict[str, str]:
    protocol = {"task": "rating", "split": dataset.manifest.split.name, "dataset_hash": dataset.hash}
    if not ranker.model.scale:
        protocol |= {"task": "ranking", "candidates": "whole catalogue", "ties": "against the target"}
        if dataset.manifest.split.firsts_apart:
            protocol["first_events"] = "apart"
    if ranker.model.reads_query_time:
        protocol["query_time"] = "the model is told the time of the event that it predicts"
    return protocol


def served_scope(validation: Mapping[str, Any]) -> str:
    """The one that did better on validation; for ratings, `frozen`."""
    if "frozen" in validation:
        return "frozen"
    return "all" if validation["all"]["ndcg@10"] > validation["unseen"]["ndcg@10"] else "unseen"


def require_held_out(dataset: Dataset, task: Task) -> None:
    manifest = dataset.manifest
    if manifest.split.test_events and not manifest.split.evaluated_users:
        raise SeqrecError("the test part has none of the --target-events; check them, and the split")
    if not manifest.split.evaluated_users:
        steps = "baskets" if manifest.baskets else "events"
        steps += " of the --target-events" if "target_events" in manifest.filters else ""
        raise SeqrecError(
            f"no user has the three {steps} that training, validation and test need; "
            "check that the right column is read as the user (--user)"
        )
    if task == "ranking" and not dataset.manifest.split.validates:
        raise SeqrecError(
            "the validation part has no event to predict for a user with a history, so nothing can be "
            "chosen on it; give a longer log, or --split leave-one-out"
        )
    for part in ("training", "validation", "test") if task == "rating" else ():
        if part not in dataset.manifest.ratings:
            raise SeqrecError(
                f"the rating task needs ratings, and this log's {part} part has none; "
                "name their column with --rating when preparing it, or use --task ranking"
            )
