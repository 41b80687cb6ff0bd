"""FENRec's cross-entropy, against the next few items with falling weights that add up to 1."""

import numpy as np
from pydantic import Field, PositiveInt

from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, pair_keys, ranges
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, PerPool, Step, Term
from seqrec.objectives.next_item import NextItemConfig

USUAL = 0.99
"""The share of the pairs of a user and an item whose repeats are taken for real."""


class SoftLabelsConfig(NextItemConfig):
    kind = "soft_labels"

    horizon: int = Field(3, ge=1, le=100)
    """The number of next items that are labels."""
    decay: float = Field(0.3, ge=0, le=1)
    """Each weight is this share of the one before."""
    repeats: PositiveInt | None = None
    """If set, a user's events of one item weigh at most as much as so many, or as is usual in the log."""

    def build(self, model: Model, facts: Facts) -> Objective:
        return SoftLabels(self)


class SoftLabels(Objective):
    """All labels share the softmax's denominator, so this is the next item's loss with other numerators."""

    def __init__(self, config: SoftLabelsConfig) -> None:
        super().__init__()
        self.config, self.worths = config, PerPool(self._worths)

    def _worths(self, histories: Histories) -> np.ndarray | None:
        """The weight of each event as a label, or None if all count in full."""
        if (most := self.config.repeats) is None:
            return None
        _, places = np.unique(pair_keys(histories.owners, histories.items), return_inverse=True)
        repeats = np.bincount(places, histories.is_target)
        usual = np.sort(repeats[repeats > 0])
        most = int(usual[: int(USUAL * len(usual))].max(initial=most))
        return most / np.maximum(repeats, most)[places] if (repeats > most).any() else None

    def forward(self, step: Step) -> dict[str, Term]:
        events, present = step.share.upcoming(self.config.horizon)
        items = step.share.histories.items[events]
        weights = present * self.config.decay ** np.arange(self.config.horizon)
        weights /= weights.sum(1, keepdims=True)
        if (worths := self.worths(step)) is None:
            sums, next_item = np.ones(len(items)), step.next_item[0]
        else:
            weights *= worths[events]
            sums = weights.sum(1)
            next_item, _ = step.catalogue_loss(
                step.queries, step.next_items, upload(sums, step.device, np.float32)
            )
        weights[:, 0] -= sums
        moved = (step.model.score_sets(step.states, items) * upload(weights, step.device, np.float32)).sum()
        return {"soft_labels": Term(next_item - moved, step.targets)}


def persistence(histories: Histories) -> float:
    """How well an item's usual successors foretell the event after next, over how well they do the next.

    It is near 0 for a strict order and near 1 where order says nothing. The transitions between two events
    are no evidence for that pair. One target stands for each basket.
    """
    starts = histories.wanted[1][:-1]
    picked = histories.one_target_of(np.arange(len(starts)), starts)
    items, positions = histories.items[picked], ranges(0, np.diff(np.searchsorted(picked, histories.offsets)))
    following = np.flatnonzero(positions >= 1)
    known, others = np.sort(pair_keys(items[following - 1], items[following])), np.bincount(items) - 1

    def foretold(gap: int) -> float:
        events = np.flatnonzero(positions >= gap)
        sources = items[events - gap]
        pairs = pair_keys(sources, items[events])
        own = sum(pair_keys(items[events - hop - 1], items[events - hop]) == pairs for hop in range(gap))
        counts = np.searchsorted(known, pairs, "right") - np.searchsorted(known, pairs) - own
        return (counts / np.maximum(others[sources], 1)).sum() / max(len(events), 1)

    return foretold(2) / at_once if (at_once := foretold(1)) else 0.0
