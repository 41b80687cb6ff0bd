"""The order of training: a function of the dataset, the seed and the epoch, never of the worker count.

An epoch shuffles the shards and groups them into pools that fit in memory. A pool's histories are
cut into windows, and the windows are shuffled and cut into global batches.
"""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from seqrec.data.dataset import Dataset
from seqrec.data.histories import Histories, offsets_of, ranges
from seqrec.data.shards import Arrays, read_training
from seqrec.data.windows import Windows
from seqrec.storage import Location

POOL_SHARDS = 4
_SPANS = ("owners", "start", "first", "stop")


@dataclass(frozen=True)
class Pool:
    """Shards that are shuffled together."""

    shards: list[Location]
    seed: tuple[int, ...]


def pools(shards: list[Location], seed: int, epoch: int) -> list[Pool]:
    order = np.random.default_rng([seed, epoch]).permutation(len(shards))
    groups = np.array_split(order, -(-len(shards) // POOL_SHARDS))
    return [Pool([shards[i] for i in group], (seed, epoch, number)) for number, group in enumerate(groups, 1)]


Spans = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""The `owners`, `start`, `first` and `stop` of windows."""


@dataclass(frozen=True)
class Dealer:
    """Turns a pool into global batches."""

    window: int
    """The most events that the model reads at once."""
    context: int
    """Events that a later window repeats from the one before, as input only."""
    batch_targets: int
    batch_users: int
    first_target: int = 1
    """0 for a model that can predict from an empty history."""
    held_out_too: bool = False
    """For the refit on all events."""
    learned_until: int | None = None
    """For a warm start. An epoch has all later targets, and a sample of the others that is as large."""
    replay: float = 1.0
    """The least share of the earlier targets that is in that sample."""
    one_by_one: bool = False
    """For ratings, which know neither baskets nor types of events."""

    def __call__(self, pool: Pool) -> Arrays:
        return self.deal(read_training(pool.shards, self.held_out_too), np.random.default_rng(pool.seed))

    def targets(self, dataset: Dataset) -> int:
        """Of an epoch. For a warm start, about so many."""
        total = dataset.targets(self.first_target, self.held_out_too)
        if self.learned_until is None:
            return total
        new = 0
        for shard in dataset.shards:
            part = read_training([shard], self.held_out_too)
            targets = part.is_target & (ranges(0, part.lengths) >= self.first_target)
            new += int((part.times[targets] > self.learned_until).sum())
        return min(total, new + round(max(new, self.replay * (total - new))))

    def deal(self, histories: Histories, rng: np.random.Generator) -> Arrays:
        histories = histories.one_by_one() if self.one_by_one else histories
        spans = self._spans(histories.lengths)
        owners, start, *bounds = spans if self.learned_until is None else self._new(histories, spans, rng)
        # A basket belongs to the window in which it begins. It is no input there, so it may reach beyond.
        first, stop = histories.at_basket(histories.starts[owners] + bounds) - histories.starts[owners]
        windows = Windows(histories, owners, start, first, stop)
        windows = windows.take(rng.permutation(np.flatnonzero(windows.sizes)))
        return (
            histories.arrays()
            | {name: getattr(windows, name) for name in _SPANS}
            | {"cuts": self._cuts(windows)}
        )

    def _spans(self, lengths: np.ndarray) -> Spans:
        stride = self.window - self.context
        later = -(-np.maximum(lengths - 1 - self.window, 0) // stride)
        counts = np.where(lengths > self.first_target, 1 + later, 0)
        owners, start = np.repeat(np.arange(len(lengths)), counts), ranges(0, counts) * stride
        first = np.where(start > 0, start + self.context + 1, self.first_target)
        return owners, start, first, np.minimum(start + self.window + 1, lengths[owners])

    def _new(self, histories: Histories, spans: Spans, rng: np.random.Generator) -> Spans:
        """A window that is not replayed keeps its earlier events as input only."""
        owners, start, first, stop = spans
        earlier = np.diff(offsets_of(histories.times <= self.learned_until)[histories.offsets])
        edge = np.clip(earlier[owners], first, stop)
        share = max(self.replay, (stop - edge).sum() / max((edge - first).sum(), 1))
        first = np.where(rng.permutation(len(owners)) < share * len(owners), first, edge)
        return owners, start, first, stop

    def _cuts(self, windows: Windows) -> np.ndarray:
        """Close a batch once it has enough targets and enough distinct users."""
        reached = offsets_of(windows.sizes)
        cuts = [0]
        while (start := cuts[-1]) < len(windows):
            stop = int(np.searchsorted(reached, reached[start] + self.batch_targets))
            stop = max(stop, start + self.batch_users)
            # Bounded, so that a log of very few users does not become one batch.
            limit = min(start + 2 * self.batch_users, len(windows))
            while stop < limit and len(np.unique(windows.owners[start:stop])) < self.batch_users:
                stop += 1
            stop = min(stop, len(windows))
            # Adam would take a full-size step on a few left-over targets, so they join this batch.
            if 2 * (reached[-1] - reached[stop]) < reached[stop] - reached[start]:
                stop = len(windows)
            cuts.append(stop)
        return np.array(cuts)


class PrefixDealer(Dealer):
    """The UFRec paper's batches: every target has a window of its own, with all the context that fits."""

    def _spans(self, lengths: np.ndarray) -> Spans:
        counts = np.maximum(lengths - self.first_target, 0)
        owners, first = np.repeat(np.arange(len(lengths)), counts), ranges(self.first_target, counts)
        return owners, np.maximum(first - self.window, 0), first, first + 1


def batches(dealt: Arrays) -> Iterator[Windows]:
    """The global batches of a dealt pool."""
    rest = dict(dealt)
    cuts, spans = rest.pop("cuts"), [rest.pop(name) for name in _SPANS]
    windows = Windows(Histories(**rest), *spans)
    for start, stop in itertools.pairwise(cuts):
        yield windows.take(slice(start, stop))
