"""Ways to divide each user's ordered events into training, validation and test."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from seqrec.errors import SeqrecError
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.sequences import Sequences

TEST_SHARE, VALIDATION_SHARE = 0.1, 0.05
"""Of all events, for the split by time."""
FRESH_TEST_SHARE, FRESH_VALIDATION_SHARE = 0.3, 0.2
"""Of the events from `fresh_from` on."""
SAMPLE_STEP = 256

Each = Callable[[Callable[[Sequences], Any]], Iterator[Any]]
"""A step's result for each partition of the events that are to be split."""


class Untimed(SeqrecError):
    def __str__(self) -> str:
        return f"{self.args[0]} needs a time column; name it with --time, or leave out {self.args[0]}"


class NothingFresh(SeqrecError):
    def __str__(self) -> str:
        return (
            f"the log has {self.args[0]:,} events from --fresh-from on, too few to split into training, "
            "validation and test by time; give an earlier time, or a newer log"
        )


@dataclass(frozen=True)
class Split:
    name: str
    cuts: dict[str, int] = field(default_factory=dict)
    """For the split by time: `validation_from` and `test_from`."""

    def ends(self, part: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """How many of each user's events come before validation, and how many before test."""
        if self.cuts:
            train, validation = (part.count(part.lists["timestamps"] < cut) for cut in self.cuts.values())
            return train, validation
        lengths = part.lengths.astype(np.int32)
        if self.name == "leave-one-out":
            train, validation = lengths - 2, lengths - 1
        else:
            train, validation = np.minimum(lengths * 6 // 10, lengths * 7 // 10 - 1), lengths * 7 // 10
        return np.where(lengths >= 3, train, lengths), np.where(lengths >= 3, validation, lengths)

    def counts(self, part: Sequences) -> dict[str, int]:
        train, validation = self.ends(part)
        of_users = {
            "train_events": train,
            "validation_events": validation - train,
            "test_events": part.lengths - validation,
            "evaluated_users": validation < part.lengths,
            "short_users": (validation == part.lengths) & (not self.cuts),
            "new_users": train == 0,
            "training_targets": np.maximum(train - 1, 0),
        }
        return {name: int(values.sum()) for name, values in of_users.items()}


def choose_split(partitions: Partitions, events: int, name: str | None, timed: bool) -> Split:
    if not timed or name not in (None, "time"):
        return Split(name or "leave-one-out")
    cuts, training = _time_cuts(partitions.map, events, VALIDATION_SHARE, TEST_SHARE)
    if 2 * training >= events:
        return Split("time", cuts)
    problem = "too many events have the same time for a split by time"
    if name:
        raise SeqrecError(f"{problem}; use --split leave-one-out")
    logging.getLogger("seqrec").warning(f"Splitting by leave-one-out: {problem}")
    return Split("leave-one-out")


def fresh_split(partitions: Partitions, fresh_from: int) -> Split:
    """By time, with all that is earlier than `fresh_from` in the training part."""

    def fresh(step: Callable[[Sequences], Any]) -> Iterator[Any]:
        return partitions.map(lambda part: step(part.keep(part.lists["timestamps"] >= fresh_from)))

    events = sum(fresh(len))
    cuts = _time_cuts(fresh, events, FRESH_VALIDATION_SHARE, FRESH_TEST_SHARE)[0] if events else {}
    if not cuts:
        raise NothingFresh(events)
    return Split("time", cuts)


def _time_cuts(
    each: Each, events: int, validation_share: float, test_share: float
) -> tuple[dict[str, int], int]:
    """The times at which validation and test begin, and the number of events before both.

    Events of one time always stay together. There are no cuts if that would leave a part empty.
    """
    step = SAMPLE_STEP
    samples = list(each(lambda part: np.sort(part.lists["timestamps"])[::step].copy()))
    goal = (1 - test_share) * events
    times, earlier = _times_around(goal, each, samples)
    if len(times) < 3:
        return {}, 0
    test = 2 + np.abs(earlier[2:] - goal).argmin()
    test_from, goal = int(times[test]), earlier[test] - validation_share * events
    times, earlier = _times_around(goal, each, samples)
    validation = 1 + np.abs(earlier[times < test_from][1:] - goal).argmin()
    return {"validation_from": int(times[validation]), "test_from": test_from}, int(earlier[validation])


def _times_around(goal: float, each: Each, samples: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A run of distinct times, each with the number of events before it.

    It holds the time of the `goal`th event, and two more on each side as far as there are any. The samples,
    every `SAMPLE_STEP`th time of each partition, place that event to within one step for each partition.
    """
    sample, doubt = np.sort(np.concatenate(samples)), 2 * len(samples)
    near = sample[np.clip(int(goal) // SAMPLE_STEP + np.array([-doubt, doubt]), 0, len(sample) - 1)]
    limits = np.iinfo(np.int64)
    distinct = np.concatenate([[limits.min] * 2, np.unique(sample), [limits.max] * 2])
    low, high = distinct[np.searchsorted(distinct, near) + np.array([-2, 2])]

    def count(part: Sequences) -> tuple[int, np.ndarray, np.ndarray]:
        times = part.lists["timestamps"]
        return int((times < low).sum()), *np.unique(
            times[(times >= low) & (times <= high)], return_counts=True
        )

    below, found, counts = zip(*each(count), strict=True)
    times, places = np.unique(np.concatenate(found), return_inverse=True)
    events = np.bincount(places, np.concatenate(counts)).astype(np.int64)
    return times, sum(below) + np.cumsum(events) - events
