"""Random changes to histories, made for all of them at once."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from seqrec.data.histories import UNKNOWN, Histories, offsets_of, ranges
from seqrec.settings import Settings

Share = Annotated[float, Field(ge=0, le=1)]
CROP, MASK, REORDER, SUBSTITUTE, INSERT = range(5)


class Operators(Settings):
    """The share of a history that each operator takes; 0 turns it off. A view applies one of them."""

    crop: Share = 0.6
    """Keeps a run."""
    mask: Share = 0.3
    """Hides items."""
    reorder: Share = 0.6
    """Shuffles a run."""
    substitute: Share = 0.0
    """Replaces items with their most similar ones."""
    insert: Share = 0.0
    """Puts its most similar one before an item."""

    @property
    def shares(self) -> np.ndarray:
        return np.array([share for _, share in self])


def augmented(
    histories: Histories,
    operators: Operators,
    similar: Callable[[np.ndarray], np.ndarray],
    rng: np.random.Generator,
) -> Histories:
    """A view of each history. None is empty."""
    lengths, owners = histories.lengths, histories.owners
    chosen = rng.choice(np.flatnonzero(operators.shares), len(histories))
    sizes = np.maximum(
        (operators.shares[chosen] * lengths).astype(np.int64), ~np.isin(chosen, [MASK, REORDER])
    )
    operator, run = chosen[owners], random_runs(histories, sizes, rng)
    scattered = np.empty(len(owners), bool)
    scattered[np.argsort(owners + rng.random(len(owners)))] = ranges(0, lengths) < sizes[owners]

    items = histories.items.copy()
    shuffled = np.flatnonzero(run & (operator == REORDER))
    items[shuffled] = items[shuffled[np.argsort(owners[shuffled] + rng.random(len(shuffled)))]]
    items[scattered & (operator == MASK)] = UNKNOWN
    copies = 1 + (scattered & (operator == INSERT)) - (~run & (operator == CROP))
    firsts = offsets_of(copies)
    view = replace(histories, items=items).select(
        np.repeat(np.arange(len(items)), copies), firsts[histories.offsets], histories.users
    )
    if len(swapped := firsts[:-1][scattered & (operator >= SUBSTITUTE)]):
        view.items[swapped] = similar(view.items[swapped])
    return view


def random_runs(histories: Histories, sizes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """For each event, whether it lies in its history's run of that size."""
    inside = np.zeros(len(histories.items), bool)
    inside[ranges(histories.starts + rng.integers(histories.lengths - sizes + 1), sizes)] = True
    return inside
