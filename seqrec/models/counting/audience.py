"""Events as shared statistics count them, so that neither one user nor one wrong date moves all lists."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from seqrec.data.histories import Histories, offsets_of, pair_keys, ranges
from seqrec.models.base import Training

Clock = Literal["time", "position"]
"""An event's age is the number of later events: in the log, or of its user."""
TICKS = 100_000
"""The log's later events are counted in a sample of about this size."""


def once_each(training: Training) -> Training:
    """With only each user's latest event of an item."""

    def latest(part: Histories) -> Histories:
        _, from_end = np.unique(pair_keys(part.owners, part.items)[::-1], return_index=True)
        kept = np.zeros(len(part.items), bool)
        kept[-1 - from_end] = True
        return part.select(kept, offsets_of(kept)[part.offsets], part.users)

    return lambda: map(latest, training())


def audience(training: Training, items: int) -> np.ndarray:
    """The distinct users of each item."""
    users = np.zeros(items, np.int64)
    for part in once_each(training)():
        np.add.at(users, part.items, 1)
    return users


def ticks_of(training: Training, events: int) -> np.ndarray:
    """An ascending sample of the times of that many events."""
    return np.sort(np.concatenate([part.times[:: 1 + events // TICKS].copy() for part in training()]))


def ages_by(clock: Clock, training: Training, events: int) -> Callable[[Histories], np.ndarray]:
    if clock == "position":
        return lambda part: np.repeat(part.lengths - 1, part.lengths) - ranges(0, part.lengths)
    ticks = ticks_of(training, events)
    return lambda part: later_ticks(ticks, part.times)


def later_ticks(ticks: np.ndarray, times: np.ndarray) -> np.ndarray:
    return len(ticks) - np.searchsorted(ticks, times, "right")
