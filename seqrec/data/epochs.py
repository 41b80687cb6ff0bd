"""The order of training: a function of the dataset, the seed and the epoch, never of the worker count.

An epoch shuffles the shards and groups them into pools that fit in memory. A pool's histories are
cut into windows, and the windows are shuffled and cut into global batches.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from seqrec.data.histories import Histories, offsets_of, ranges
from seqrec.data.shards import Arrays, read_training
from seqrec.data.windows import Windows

POOL_SHARDS = 4


@dataclass(frozen=True)
class Pool:
    """Shards that are shuffled together."""

    shards: list[Path]
    seed: tuple[int, ...]


def pools(shards: list[Path], seed: int, epoch: int) -> list[Pool]:
    order = np.random.default_rng([seed, epoch]).permutation(len(shards))
    groups = np.array_split(order, -(-len(shards) // POOL_SHARDS))
    return [Pool([shards[i] for i in group], (seed, epoch, number)) for number, group in enumerate(groups, 1)]


@dataclass(frozen=True)
class Dealer:
    """Turns a pool into global batches."""

    window: int
    """The most events that the model reads at once."""
    context: int
    """Events that a later window repeats from the one before, as input only."""
    batch_targets: int
    batch_users: int

    def __call__(self, pool: Pool) -> Arrays:
        return self.deal(read_training(pool.shards), np.random.default_rng(pool.seed))

    def deal(self, histories: Histories, rng: np.random.Generator) -> Arrays:
        windows = self._windows(histories)
        windows = windows.take(rng.permutation(len(windows)))
        return {**vars(windows), "cuts": self._cuts(windows)}

    def _spans(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """For each window: its user, and where in that user's history it starts, is scored and stops."""
        stride = self.window - self.context
        counts = np.where(targets > 0, 1 + -(-np.maximum(targets - self.window, 0) // stride), 0)
        users, number = np.repeat(np.arange(len(targets)), counts), ranges(0, counts)
        first = np.where(number > 0, number * stride + self.context, 0)
        return users, number * stride, first, np.minimum(number * stride + self.window, targets[users])

    def _windows(self, histories: Histories) -> Windows:
        users, start, first, stop = self._spans(histories.lengths - 1)
        base = histories.starts[users]
        ends = histories.offsets[1:][users]
        return Windows(histories.items, users, base + start, base + first, base + stop, ends)

    def _cuts(self, windows: Windows) -> np.ndarray:
        """Close a batch once it has enough targets and enough distinct users."""
        reached = offsets_of(windows.sizes)
        cuts = [0]
        while (start := cuts[-1]) < len(windows):
            stop = int(np.searchsorted(reached, reached[start] + self.batch_targets))
            # Bounded, so that a log of very few users does not become one batch.
            limit = min(start + 2 * self.batch_users, len(windows))
            while stop < limit and len(np.unique(windows.users[start:stop])) < self.batch_users:
                stop += 1
            stop = min(stop, len(windows))
            # Adam would take a full-size step on a few left-over targets, so they join this batch.
            if 2 * (reached[-1] - reached[stop]) < reached[stop] - reached[start]:
                stop = len(windows)
            cuts.append(stop)
        return np.array(cuts)


class PrefixDealer(Dealer):
    """The UFRec paper's batches: every target has a window of its own, with all the context that fits."""

    def _spans(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        first = ranges(0, targets)
        users = np.repeat(np.arange(len(targets)), targets)
        return users, np.maximum(first + 1 - self.window, 0), first, first + 1


def batches(dealt: Arrays) -> Iterator[Windows]:
    """The global batches of a dealt pool."""
    windows = Windows(**{name: array for name, array in dealt.items() if name != "cuts"})
    for start, stop in zip(dealt["cuts"][:-1], dealt["cuts"][1:], strict=True):
        yield windows.take(slice(start, stop))
