"""What needs no training, scored on the test part: the bar that a model has to clear."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from seqrec.data.dataset import Dataset
from seqrec.evaluation.evaluator import outcomes_on, ranking_measure
from seqrec.evaluation.held_out import HeldOut, held_out
from seqrec.evaluation.outcomes import Outcomes
from seqrec.models.base import Model
from seqrec.models.counting.popular import Popular
from seqrec.ranking.ranker import POPULARITY, Ranker
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.models import facts_of, training_of

EVENTS = 50_000
"""A larger test part is sampled down to about this many events, and to no fewer users than `USERS`."""
USERS = 2_000
DAMPING = 5
"""A mean of ratings counts this many more, that equal the mean of all."""


@dataclass(frozen=True)
class Yardstick:
    name: str
    outcomes: Outcomes


def _sample_of(dataset: Dataset) -> Iterator[HeldOut]:
    split = dataset.manifest.split
    limit = max(USERS, EVENTS * split.evaluated_users // split.test_events)
    return held_out(dataset, "test", Runtime(torch.device("cpu")), limit=limit)


def for_ranking(dataset: Dataset) -> tuple[Yardstick, Yardstick]:
    """The recipes `recentpopular`, or `popular` for a log without times, and `repeat`."""
    config = load_config("repeat", {})
    facts, users = facts_of(config, dataset), list(_sample_of(dataset))

    def outcomes(model: Model, *scopes: str) -> Outcomes:
        ranker = Ranker(model, facts.counts, facts.features)
        return outcomes_on(ranker, users, ranking_measure(dataset, scopes))

    popular = outcomes(Popular(torch.tensor(facts.features[POPULARITY])), "all", "unseen")
    repeat = outcomes(config.model.build(facts), "all")
    name = "recent popularity" if "time" in dataset.manifest.columns else "popularity"
    return Yardstick(name, popular), Yardstick("repeating the last items", repeat)


def for_ratings(dataset: Dataset) -> tuple[Yardstick, Yardstick]:
    """The item's mean training rating; and that, moved by how far the user's ratings lay from such means."""
    facts = dataset.facts(rated=True)
    assert facts.scale is not None
    scale, (totals, counts) = facts.scale, np.zeros((2, len(facts.counts) + 1))
    for part in training_of(dataset)():
        assert part.ratings is not None
        rated = ~np.isnan(part.ratings)
        np.add.at(totals, part.items[rated], part.ratings[rated].astype(float) - scale.mean)
        np.add.at(counts, part.items[rated], 1.0)
    means = scale.mean + totals / (counts + DAMPING)  # the spare last one serves unknown items

    found: tuple[list[Outcomes], list[Outcomes]] = [], []
    for users in _sample_of(dataset):
        histories, events, earlier = users.histories, users.rolling(), users.histories.head(users.begin)
        assert histories.ratings is not None and earlier.ratings is not None
        gaps = earlier.ratings - means[earlier.items]
        owners, gaps = earlier.owners[~np.isnan(gaps)], gaps[~np.isnan(gaps)]
        leanings = np.bincount(owners, gaps, len(earlier)) / (
            np.bincount(owners, None, len(earlier)) + DAMPING
        )
        ratings, plain = histories.ratings[events.ends], means[histories.items[events.ends]]
        for kept, guesses in zip(found, (plain, plain + leanings[events.owners]), strict=True):
            errors = {"error_frozen": ratings - guesses.clip(scale.low, scale.high)}
            kept.append(Outcomes.of(users, facts.counts, ~np.isnan(ratings), errors))
    return (
        Yardstick("item averages", Outcomes.joined(found[0])),
        Yardstick("item-plus-user averages", Outcomes.joined(found[1])),
    )
