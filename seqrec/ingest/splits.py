"""Ways to divide each user's ordered events into training, validation and test."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from seqrec.errors import SeqrecError
from seqrec.ingest.baskets import Baskets
from seqrec.ingest.partitions import Marker, Partitions
from seqrec.ingest.sequences import Sequences

TEST_SHARE, VALIDATION_SHARE = 0.1, 0.05
"""Of all events, for the split by time."""
FRESH_TEST_SHARE, FRESH_VALIDATION_SHARE = 0.3, 0.2
"""Of the events from `fresh_from` on."""
SAMPLE_STEP = 256

Each = Callable[[Callable[[np.ndarray], Any]], Iterator[Any]]
"""A step's result for the times, in each partition, of the events that are to be split."""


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
    """No part begins inside a basket."""

    name: str
    baskets: Baskets
    cuts: dict[str, int] = field(default_factory=dict)
    """For the split by time: `validation_from` and `test_from`."""

    def ends(self, part: Sequences) -> tuple[np.ndarray, np.ndarray]:
        """How many of each user's events come before validation, and how many before test."""
        if self.cuts:
            train, validation = (part.count(part.lists["timestamps"] < cut) for cut in self.cuts.values())
            return train, validation
        steps, place = self._steps(part, np.ones(len(part), bool))
        if self.name == "leave-one-out":
            train, validation = steps - 2, steps - 1
        else:
            train, validation = np.minimum(steps * 6 // 10, steps * 7 // 10 - 1), steps * 7 // 10
        lengths = part.lengths.astype(np.int32)
        return np.where(steps >= 3, place(train), lengths), np.where(steps >= 3, place(validation), lengths)

    def _steps(
        self, part: Sequences, among: np.ndarray
    ) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
        """Each user's number of baskets with a target `among` those events, and where the nth starts."""
        starts = np.flatnonzero(self.baskets.starts(part))
        starts = starts[np.logical_or.reduceat(part.targets & among, starts)]
        offsets, padded = np.searchsorted(starts, part.offsets), np.append(starts, 0)
        return np.diff(offsets), lambda nth: (
            padded.take(offsets[:-1] + nth, mode="clip") - part.offsets[:-1]
        ).astype(np.int32)

    def counts(self, part: Sequences) -> dict[str, int]:
        train, validation = self.ends(part)
        tests, starts = part.targets & ~part.before(validation), self.baskets.starts(part)
        tested, baskets = part.count(tests) > 0, np.cumsum(starts)
        first = baskets == part.each_event(baskets[part.offsets[:-1]])
        validating = part.targets & part.before(validation) & ~part.before(train)
        marks = {
            "train_events": train,
            "validation_events": validation - train,
            "test_events": part.lengths - validation,
            "test_targets": tests,
            "first_test_events": tests & first,
            "validation_targets": validating,
            "first_validation_events": validating & first,
            "returning_users": part.count(tests & ~first) > 0,
            "baskets": starts & bool(self.baskets),
            "evaluated_users": tested,
            "short_users": ~tested & (self.name in ("leave-one-out", "user-fraction")),
            "new_users": train == 0,
            "training_targets": part.targets & part.before(train) & ~first,
        }
        return {name: int(values.sum()) for name, values in marks.items()}


@dataclass(frozen=True)
class OwnSplit(Split):
    """By `--split-column`. Where that has no validation part, one is taken from the end of training."""

    validation_from: int | None = None
    """A time, or a row of a log without times."""
    last_baskets: bool = False
    """Whether to take each user's last training basket instead."""

    def parts(self, part: Sequences) -> np.ndarray:
        """Each event's, from 0 for training. A basket that is in two goes to the later one."""
        return self._of_baskets(np.maximum, part.lists["parts"], part)

    def ends(self, part: Sequences) -> tuple[np.ndarray, np.ndarray]:
        parts = self.parts(part)
        training = parts == 0
        if self.validation_from is not None:
            training &= self._of_baskets(np.minimum, _clock(part), part) < self.validation_from
        train = part.count(training)
        if self.last_baskets:
            steps, place = self._steps(part, training)
            train = np.where(steps >= 2, place(steps - 1), train)
        return train, part.count(parts < 2)

    def _of_baskets(self, choose: np.ufunc, values: np.ndarray, part: Sequences) -> np.ndarray:
        starts = self.baskets.starts(part)
        return choose.reduceat(values, np.flatnonzero(starts))[np.cumsum(starts) - 1]


def choose_split(partitions: Partitions, baskets: Baskets, name: str | None, timed: bool) -> Split:
    if not timed or name not in (None, "time"):
        return Split(name or "leave-one-out", baskets)
    events = sum((targets := _targets(partitions))(len))
    cuts, training = _time_cuts(targets, events, VALIDATION_SHARE, TEST_SHARE)
    if cuts and 2 * training >= events:
        return Split("time", baskets, cuts)
    problem = "too many events have the same time for a split by time"
    if name:
        raise SeqrecError(f"{problem}; use --split leave-one-out")
    logging.getLogger("seqrec").warning(f"Splitting by leave-one-out: {problem}")
    return Split("leave-one-out", baskets)


def fresh_split(partitions: Partitions, baskets: Baskets, fresh_from: int) -> Split:
    """By time, with all that is earlier than `fresh_from` in the training part."""
    fresh = _targets(partitions, lambda part: part.lists["timestamps"] >= fresh_from)
    events = sum(fresh(len))
    if not (cuts := _time_cuts(fresh, events, FRESH_VALIDATION_SHARE, FRESH_TEST_SHARE)[0]):
        raise NothingFresh(events)
    return Split("time", baskets, cuts)


def own_split(partitions: Partitions, baskets: Baskets, timed: bool) -> tuple[Split, dict[str, int]]:
    """With what was guessed, and for how many events."""
    split = OwnSplit("column", baskets)

    def survey(part: Sequences) -> tuple[np.ndarray, list[str]]:
        parts = split.parts(part)
        falls = np.flatnonzero((np.diff(parts.astype(np.int8)) < 0) & (np.diff(part.owners) == 0))
        backwards = part.owners[falls]
        tested, known = part.count(parts == 2) > 0, part.count(parts == 0) > 0
        others = [(parts != part.lists["parts"]).sum(), (tested & known).sum(), (tested & ~known).sum()]
        return np.append(np.bincount(parts, minlength=3), others), part.user_ids.take(
            backwards[:1]
        ).to_pylist()

    counts, users = zip(*partitions.map(survey), strict=True)
    train, validation, test, moved, known, new = np.sum(counts, axis=0).tolist()
    for user in (user for some in users for user in some):
        raise SeqrecError(
            f"--split-column holds out an event of the user {user!r} that is earlier than one in a part "
            "before it; each user's events must go from train to validation to test, or give --split instead"
        )
    if not (train and test):
        fix = "; give --ties ordered if its parts may divide the events of one time" if moved else ""
        raise SeqrecError(f"--split-column leaves no {'test' if train else 'training'} event{fix}")
    guessed = {"moved_with_basket": moved}
    if validation:
        return split, guessed
    training = _targets(partitions, lambda part: split.parts(part) == 0)
    # Where each user is cut apart and there are no times, the end of the file is only some of the users.
    cut = _last_cut(training, sum(training(len))) if timed or new >= known else None
    split = replace(split, validation_from=cut, last_baskets=cut is None)
    taken = sum(partitions.map(lambda part: split.counts(part)["validation_events"]))
    return split, guessed | {"validation_from_training": taken}


def _targets(partitions: Partitions, marker: Marker | None = None) -> Each:
    """Gives a step the clock of each partition's targets, or of the marked ones."""

    def clock(part: Sequences) -> np.ndarray:
        return _clock(part)[part.targets & marker(part) if marker else part.targets]

    return lambda step: partitions.map(lambda part: step(clock(part)))


def _clock(part: Sequences) -> np.ndarray:
    return part.lists["timestamps" if "timestamps" in part.lists else "rows"]


def _last_cut(each: Each, events: int) -> int | None:
    """The time from which on there is about a validation part, if that leaves most of the events."""
    if not events:
        return None
    times, earlier = _times_around(goal := (1 - VALIDATION_SHARE) * events, each, _samples(each))
    nearest = np.abs(earlier - goal).argmin()
    return int(times[nearest]) if 2 * earlier[nearest] >= events else None


def _samples(each: Each) -> list[np.ndarray]:
    step = SAMPLE_STEP
    return list(each(lambda times: np.sort(times)[::step].copy()))


def _time_cuts(
    each: Each, events: int, validation_share: float, test_share: float
) -> tuple[dict[str, int], int]:
    """The times at which validation and test begin, and the number of events before both.

    Events of one time always stay together. There are no cuts if that would leave a part empty.
    """
    if not events:
        return {}, 0
    samples, goal = _samples(each), (1 - test_share) * events
    times, earlier = _times_around(goal, each, samples)
    if len(times) < 3:
        return {}, 0
    test = 2 + np.abs(earlier[2:] - goal).argmin()
    test_from, goal = int(times[test]), earlier[test] - validation_share * events
    times, earlier = _times_around(goal, each, samples)
    choices = earlier[times < test_from][1:]
    validation = 1 + np.abs(choices - goal).argmin()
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

    def count(times: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        return int((times < low).sum()), *np.unique(
            times[(times >= low) & (times <= high)], return_counts=True
        )

    below, found, counts = zip(*each(count), strict=True)
    times, places = np.unique(np.concatenate(found), return_inverse=True)
    events = np.bincount(places, np.concatenate(counts)).astype(np.int64)
    return times, sum(below) + np.cumsum(events) - events
