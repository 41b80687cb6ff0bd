"""What needs no training, scored on the test part: the bar that a model has to clear."""

from dataclasses import dataclass, field, replace

import numpy as np

from seqrec.data.dataset import Dataset
from seqrec.evaluation.evaluator import outcomes_on, ranking_measure
from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.rating import RatingMeasure
from seqrec.recipes import load_config
from seqrec.recipes.overview import summary_of
from seqrec.report import budget
from seqrec.training.choosing import choose, open_settings, sample_of
from seqrec.training.models import facts_of, training_of

ALWAYS = ("popular", "recentpopular", "repeat", "ownitems", "transitions")
IF_AFFORDED = ("itemknn", "sessionknn", "ease")
LISTS, USERS = 50_000, 2_000
"""A larger test part is sampled down to about so many lists or ratings, but to no fewer users."""
DAMPING = 5
"""A mean of ratings counts this many more, that equal the mean of all."""


@dataclass(frozen=True)
class Yardstick:
    name: str
    outcomes: Outcomes
    summary: str = ""
    settings: dict[str, float] = field(default_factory=dict)
    """Those that validation chose."""
    validation: dict[str, float] = field(default_factory=dict)
    """Its score there, in each scope."""

    @property
    def scope(self) -> str:
        """The better one on validation."""
        return "all" if self.validation["all"] > self.validation["unseen"] else "unseen"


def for_ranking(dataset: Dataset, seconds: float) -> tuple[list[Yardstick], list[str]]:
    """The cheap recipes, and the cheapest others for which that much work suffices; and the rest's names."""
    configs = {name: load_config(name, {}) for name in ALWAYS + IF_AFFORDED}
    if "time" not in dataset.manifest.columns:
        configs = {name: config for name, config in configs.items() if "times" not in config.needs}
    facts = facts_of(configs[ALWAYS[0]], dataset)
    sizes = budget.sizes_of(dataset, facts)
    validation, test = sample_of(dataset, "validation"), sample_of(dataset, "test", LISTS, USERS)
    costs = {name: budget.seconds_of(config, sizes, validation, test) for name, config in configs.items()}

    def scored(name: str) -> Yardstick:
        choice = choose(configs[name], dataset, facts, validation)
        outcomes = outcomes_on(choice.ranker, test, ranking_measure(dataset))
        tried = open_settings(configs[name], validation)
        settings = {key: value for key, value in choice.values.items() if tried[key]}
        return Yardstick(name, outcomes, summary_of(name), settings, choice.scores)

    found, left_out = [], []
    for name in sorted(configs, key=lambda name: 0 if name in ALWAYS else costs[name]):
        seconds -= costs[name]
        if name in ALWAYS or seconds >= 0:
            found.append(scored(name))
        else:
            left_out.append(name)
    return found, left_out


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
    for users in map(RatingMeasure().scored, sample_of(dataset, "test", LISTS, USERS)):
        histories, events, earlier = users.histories, users.rolling(), users.histories.head(users.begin)
        assert histories.ratings is not None and earlier.ratings is not None
        gaps = earlier.ratings - means[earlier.items]
        owners, gaps = earlier.owners[~np.isnan(gaps)], gaps[~np.isnan(gaps)]
        leanings = np.bincount(owners, gaps, len(earlier)) / (
            np.bincount(owners, None, len(earlier)) + DAMPING
        )
        ratings, plain = histories.ratings[users.events], means[histories.items[users.events]]
        at_cut = replace(events, lengths=users.begin[events.owners])
        for kept, guesses in zip(found, (plain, plain + leanings[events.owners]), strict=True):
            errors = {"error_frozen": ratings - guesses.clip(scale.low, scale.high)}
            kept.append(Outcomes.of(users, at_cut, facts.counts, ~np.isnan(ratings), errors))
    return (
        Yardstick("item averages", Outcomes.joined(found[0])),
        Yardstick("item-plus-user averages", Outcomes.joined(found[1])),
    )
