"""Events as shared statistics count them, so that neither one user nor one wrong date moves all lists."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from seqrec.data.histories import Histories, offsets_of, pair_keys
from seqrec.models.base import Training

Clock = Literal["time", "position"]
"""An event's age is the number of later events: in the log, or of its user."""
TICKS = 100_000
"""The log's later events are counted in a sample of about this size."""


def basket_numbers(histories: Histories) -> np.ndarray:
    """For each event, counted through all the histories."""
    return np.cumsum(histories.opens_basket) - 1


def latest_events(part: Histories, among: np.ndarray | None = None) -> Histories:
    """Only each user's latest event of an item, among those that are marked."""
    events = np.arange(len(part.items))[::-1] if among is None else np.flatnonzero(among)[::-1]
    kept = np.zeros(len(part.items), bool)
    kept[events[np.unique(pair_keys(part.owners, part.items)[events], return_index=True)[1]]] = True
    return part.select(kept, offsets_of(kept)[part.offsets], part.users)


def once_each(training: Training) -> Training:
    """With only each user's latest target of an item."""
    return lambda: (latest_events(part, part.is_target) for part in training())


def audience(training: Training, items: int) -> np.ndarray:
    """The distinct users for whom each item was a target."""
    users = np.zeros(items, np.int64)
    for part in once_each(training)():
        np.add.at(users, part.items, 1)
    return users


def ticks_of(training: Training, events: int) -> np.ndarray:
    """An ascending sample of the times of that many events."""
    return np.sort(np.concatenate([part.times[:: 1 + events // TICKS].copy() for part in training()]))


def ages_by(clock: Clock, training: Training, events: int) -> Callable[[Histories], np.ndarray]:
    if clock == "position":
        return _later_events
    ticks = ticks_of(training, events)
    return lambda part: later_ticks(ticks, part.times)


def _later_events(part: Histories) -> np.ndarray:
    """In the user's later baskets."""
    numbers = basket_numbers(part)
    return part.offsets[1:][part.owners] - np.searchsorted(numbers, numbers, "right")


def later_ticks(ticks: np.ndarray, times: np.ndarray) -> np.ndarray:
    return len(ticks) - np.searchsorted(ticks, times, "right")
