"""Choosing a counting model's settings on validation: those of its `tried` that the recipe leaves open.

One setting after another moves along its values until NDCG@10 falls.
"""

import logging
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial

import torch

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.data.shards import Part
from seqrec.evaluation.evaluator import outcomes_on, ranking_measure, require_held_out
from seqrec.evaluation.held_out import HeldOut, held_out
from seqrec.models.base import Model
from seqrec.models.counting.config import CountingConfig
from seqrec.ranking.ranker import Ranker
from seqrec.runtime import Runtime
from seqrec.training.models import facts_of, training_of
from seqrec.training.validation import watched_scopes

METRIC = "ndcg@10"
LISTS, USERS = 5_000, 200
"""A larger validation part is sampled down to about so many lists, but to no fewer users."""
ROUNDS = 2

logger = logging.getLogger("seqrec")
_remembered: dict[tuple[str, str], dict[str, float]] = {}
"""One command can ask several times."""


@dataclass(frozen=True)
class Choice:
    values: dict[str, float]
    ranker: Ranker
    scores: dict[str, float]
    """On validation, in each scope."""


def sample_of(dataset: Dataset, part: Part, lists: int = LISTS, users: int = USERS) -> list[HeldOut]:
    """A uniform sample of users who need about so many lists, but no fewer than `users`."""
    read = partial(held_out, dataset, part, Runtime(torch.device("cpu")))
    for first in read(limit=lists):
        return list(read(limit=max(users, lists * len(first.begin) // max(lists_of([first]), 1))))
    return []


def lists_of(groups: list[HeldOut]) -> int:
    """The held-out baskets that have a target."""
    return sum(len(users.rolling().distinct()[0]) for users in groups)


def open_settings(config: Config, users: list[HeldOut]) -> dict[str, tuple[float, ...]]:
    """With the values to try on these users."""
    model, typed = config.model, not all(group.histories.is_target.all() for group in users)
    assert isinstance(model, CountingConfig)
    names = (name for name in model.tried if f"model.{name}" in config.adapt)
    return {name: model.tried[name] if typed or name not in model.for_types else () for name in names}


def chosen(config: Config, dataset: Dataset) -> Config:
    """With the values that validation prefers."""
    if not (isinstance(config.model, CountingConfig) and open_settings(config, [])):
        return config
    if (key := (config.model_dump_json(), dataset.hash)) not in _remembered:
        require_held_out(dataset, config.task)
        logger.info(f"Choosing the settings of {config.recipe} on validation")
        found = choose(config, dataset, facts_of(config, dataset), sample_of(dataset, "validation"))
        _remembered[key] = {f"model.{name}": value for name, value in found.values.items()}
        logger.info(", ".join(f"{name}={value:g}" for name, value in _remembered[key].items()))
    return config.settled(_remembered[key])


def choose(config: Config, dataset: Dataset, facts: Facts, users: list[HeldOut]) -> Choice:
    """It holds two fitted models at most."""
    base = config.model
    assert isinstance(base, CountingConfig)
    scopes = watched_scopes(config.train.model_copy(update={"watch": "served"}), dataset)
    options, measure = open_settings(config, users), ranking_measure(dataset, scopes)
    best: Choice | None = None

    def fitted(values: dict[str, float]) -> Model:
        model = base.model_copy(update=values).fresh(facts)
        if best and all(
            name in base.unfitted or value == best.values[name] for name, value in values.items()
        ):
            model.load_state_dict(best.ranker.model.state_dict(), assign=True)
        else:
            model.prime(training_of(dataset))
        return model

    @cache
    def score(*settings: float) -> float:
        nonlocal best
        values = dict(zip(options, settings, strict=True))
        found = Choice(values, Ranker(fitted(values), facts.counts, facts.features), {})
        outcomes = outcomes_on(found.ranker, users, measure)
        found = replace(found, scores={way: float(outcomes.per_user(way, METRIC).mean()) for way in scopes})
        if best is None or max(found.scores.values()) > max(best.scores.values()):
            best = found
        return max(found.scores.values())

    climb(score, {name: getattr(base, name) for name in options}, options)
    assert best is not None
    return best


def climb(
    score: Callable[..., float], start: Mapping[str, float], options: Mapping[str, tuple[float, ...]]
) -> dict[str, float]:
    """The best point that it meets. A tie keeps the earlier."""
    point, top = dict(start), score(*start.values())
    for name in [*options] * ROUNDS:
        higher = [value for value in options[name] if value > point[name]]
        lower = [value for value in reversed(options[name]) if value < point[name]]
        for way in (higher, lower):
            before = top
            for value in way:
                if (found := score(*(point | {name: value}).values())) < top:
                    break
                if found > top:
                    point[name], top = value, found
            if top > before:
                break
    return point
