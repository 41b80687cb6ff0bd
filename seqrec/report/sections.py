"""The figures of a run's report, other than its verdict and a sweep's effects."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from seqrec.data.dataset import Dataset
from seqrec.evaluation.evaluator import evaluate
from seqrec.evaluation.held_out import held_out
from seqrec.evaluation.outcomes import RATING_METRICS, Outcomes
from seqrec.evaluation.ranking import NAMES, RankingMeasure, coverage
from seqrec.evaluation.statistics import Estimate, estimate
from seqrec.inference import sources
from seqrec.inference.atoms import atom_weights
from seqrec.inference.run import Run
from seqrec.ingest.description import describe
from seqrec.models.factor.s2pnm import S2PNM
from seqrec.report.charts import Chart
from seqrec.report.scores import main_metric
from seqrec.runtime import Runtime

COVERAGE_USERS = 500
ATOMS, ATOM_ITEMS = 12, 5
ATOM_USERS, ATOM_EVENTS = 200, 20
"""Atoms are weighed over the last events of a few users."""
TERMS = {
    "entropy": ("Entropy", "Of the next-item distribution, in nats. It falls as the model grows sure."),
    "omega": ("Confidence ω", "exp(−entropy/τ): the weight that UFRec gives to the items after the next."),
}


@dataclass(frozen=True)
class Row:
    name: str
    users: int
    estimates: list[Estimate]
    """One for each scope."""


@dataclass(frozen=True)
class Atom:
    number: int
    share: float
    items: list[str]


def metric_rows(run: Run, outcomes: Outcomes) -> list[Row]:
    if main_metric(run) == "rmse":
        names = list(RATING_METRICS)
    else:  # with one wanted item a list, recall and precision only repeat the hit rate
        names = [
            name for name in NAMES if outcomes.several_wanted or not name.startswith(("recall", "precision"))
        ]
    return [_row(run, name, outcomes, name) for name in names]


def slice_rows(run: Run, outcomes: Outcomes, column: str) -> list[Row]:
    return [_row(run, name, part, main_metric(run)) for name, part in outcomes.by(column).items()]


def _row(run: Run, name: str, outcomes: Outcomes, metric: str) -> Row:
    estimates = [estimate([outcomes.per_user(scope, metric)]) for scope in run.metrics["test"]]
    return Row(name, len(outcomes.sizes), estimates)


def curves_of(metrics: Mapping[str, Any]) -> Iterator[Chart]:
    if epochs := metrics["epochs"]:
        yield _validation(metrics, "Validation", f"Epoch {metrics['best_epoch']}, in the ring, was kept.")
        yield _curve(metrics, "Training loss", [epoch["loss"] for epoch in epochs])
        terms = epochs[-1]["terms"]
        losses = [term for term in terms if term not in TERMS]
        for term in [term for term in TERMS if term in terms] + (losses if len(losses) > 1 else []):
            title, caption = TERMS.get(term, (f"Loss term: {term.replace('_', ' ')}", ""))
            yield _curve(metrics, title, [epoch["terms"].get(term, 0) for epoch in epochs], caption)
    if metrics["pretrain"]:
        yield _validation(metrics["pretrain"], "First stage: validation")


def _validation(stage: Mapping[str, Any], title: str, caption: str = "") -> Chart:
    """Of the metric that early stopping watches."""
    scores = [epoch["validation"] for epoch in stage["epochs"]]
    name = "rmse" if "rmse" in scores[0] else "ndcg@20"
    return _curve(stage, f"{title} {name.upper()}", [score[name] for score in scores], caption)


def _curve(stage: Mapping[str, Any], title: str, values: list[float], caption: str = "") -> Chart:
    points, best = list(enumerate(values, 1)), stage["best_epoch"]
    return Chart(title, "epoch", points, caption, points[best - 1] if best else None)


def coverage_of(run: Run) -> tuple[dict[str, Any], int]:
    """For each scope, and over how many users. Evaluating ratings makes no lists, so a sample's are made."""
    if "coverage" in run.metrics:
        return run.metrics["coverage"], run.metrics["users"]
    ranker, measure = run.held_out_bundle.ranker, RankingMeasure(one_list=True)
    runtime = Runtime(ranker.model.device)
    users = held_out(run.dataset, "test", runtime, run.held_out_bundle, COVERAGE_USERS)
    scores = evaluate(ranker, users, measure, runtime)
    spreads = (coverage(offers, ranker.counts) for offers in scores.offers)
    return dict(zip(measure.scopes, spreads, strict=True)), scores.counts["users"]


def atoms_of(run: Run) -> list[Atom]:
    """The heaviest of S2PNM's dictionary; none for another model."""
    model = run.bundle.ranker.model
    if not isinstance(model, S2PNM):
        return []
    _, histories = next(iter(sources.stored(run.bundle, run.dataset, None)))
    used = atom_weights(
        run.bundle, histories.take(slice(ATOM_USERS)).tail(ATOM_EVENTS), len(model.dictionary)
    )
    weights = np.bincount(used["atom"].to_numpy(), abs(used["weight"].to_numpy()))
    tops = run.atoms(ATOM_ITEMS)
    atoms = []
    for number in np.argsort(-weights, kind="stable")[: min(ATOMS, np.count_nonzero(weights))]:
        items = tops["item_id"].filter(tops["atom"].to_numpy() == number)
        atoms.append(Atom(int(number), weights[number] / weights.sum(), run.bundle.catalogue.labels(items)))
    return atoms


def audit_rows(dataset: Dataset) -> list[tuple[str, str]]:
    """What `prepare` printed, as labels and values."""
    size, *lines = (line.strip() for line in describe(dataset.manifest))
    rows = [("Size", size)]
    rows += [(f"Events dropped: {why}", f"{count:,}") for why, count in dataset.manifest.dropped.items()]
    return rows + [(name, value) for name, _, value in (line.partition(": ") for line in lines) if value]
