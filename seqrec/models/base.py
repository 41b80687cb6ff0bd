"""What every model offers to objectives, evaluation and serving."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import RatingScale
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.devices import upload

if TYPE_CHECKING:
    from scipy.sparse import csr_array

WHOLE_HISTORIES = 2**30
"""The window of a model that has none."""
RECENT_WINDOWS = 4
"""A model that reads only its last n events has a window of 4n, so that the default context covers them."""
PAIRS_AT_ONCE = 1 << 14

Training = Callable[[], Iterator[Histories]]
"""Reads the training events, a shard at a time."""


class Table(nn.Module):
    """One vector for each item, or each user."""

    def __init__(self, vectors: torch.Tensor, *, trainable: bool = True, sparse: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(vectors, requires_grad=trainable)
        self.sparse = sparse
        """Whether look-ups give sparse gradients. Training sets it for a large catalogue."""

    def __len__(self) -> int:
        return len(self.weight)

    def forward(self, rows: np.ndarray | slice) -> torch.Tensor:
        """The vectors of a range, or of an array of indices."""
        if isinstance(rows, slice):
            return self.weight if rows == slice(None) else self.weight[rows]
        return look_up(self.weight, rows, self.sparse)


def look_up(table: torch.Tensor, rows: np.ndarray, sparse: bool = False) -> torch.Tensor:
    """The vector of `UNKNOWN` is zero."""
    vectors, known = (
        F.embedding(upload(np.maximum(rows, 0), table.device), table, sparse=sparse),
        rows != UNKNOWN,
    )
    return vectors if known.all() else vectors * upload(known[..., None], table.device, np.float32)


def with_one(states: torch.Tensor) -> torch.Tensor:
    """A last column of ones, which picks up the items' biases."""
    return F.pad(states, (0, 1), value=1.0)


class Model(nn.Module):
    """Encodes prefixes of histories into states, and scores states against items."""

    items: Table
    users: Table | None
    window: int
    """The most events that `encode` takes from one history."""
    first_target = 1
    """The length of the shortest prefix that has a state."""
    one_pass = True
    """Whether one pass over a history gives the states of all its prefixes. Serving sizes its work by it."""
    reads_query_time = False
    """Whether a state depends on `Batch.query_times`. The metrics then say so."""
    scale: RatingScale | None = None
    """Set if the scores are ratings. Such a model also reads unknown items, for their ratings."""

    def __init__(self) -> None:
        super().__init__()
        self.users = None

    @property
    def device(self) -> torch.device:
        return self.items.weight.device

    @property
    def width(self) -> int:
        """That of `queries` and `vectors`."""
        return self.vectors(slice(0, 1)).shape[1]

    def prime(self, training: Training) -> None:
        """Called on every worker before training.

        What it learns belongs in buffers or parameters, as a loaded model is not primed.
        """

    def knows(self, users: np.ndarray) -> np.ndarray:
        """Whether training has taught the model anything about each user."""
        return np.zeros(len(users), bool) if self.users is None else self.users(users).any(1).cpu().numpy()

    @abstractmethod
    def encode(self, batch: Batch) -> torch.Tensor:
        """The state after each prefix, (N, D). It depends on nothing but that prefix and its user."""

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        """The vectors whose dot products with the items' order them as `score` does."""
        return states

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        """What `queries` are multiplied with, for a range of items or an array of them."""
        return self.items(items)

    def levels(self, states: torch.Tensor) -> torch.Tensor | None:
        """(N,): what a state adds to the scores of all items alike."""
        return None

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        """Write the scores of a range of C items for N states into `out`, (C, N)."""
        torch.mm(self.vectors(items), self.queries(states).T, out=out)
        if (levels := self.levels(states)) is not None:
            out += levels

    def score_pairs(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """(N,): the score of item i for state i."""
        scores, levels = (self.queries(states) * self.vectors(items)).sum(1), self.levels(states)
        return scores if levels is None else scores + levels

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """(N, K): each state's scores of its own K items (N, K), or of K that all share (1, K)."""
        queries, vectors, levels = self.queries(states), self.vectors(items), self.levels(states)
        scores = queries @ vectors[0].T if len(items) == 1 else (queries[:, None] * vectors).sum(2)
        return scores if levels is None else scores + levels[:, None]


class Events(NamedTuple):
    """One history of T events, 0 < T <= `window`, as tensors."""

    vectors: torch.Tensor  # (T, E) from `embed`
    times: torch.Tensor  # (T,) in microseconds
    ratings: torch.Tensor  # (T,), NaN for an event without one
    asked: torch.Tensor  # (1,) the query time
    user: torch.Tensor  # (1, U) from `users`
    started: torch.Tensor  # (1,) False if the history is empty, and its one event a stand-in


class Exportable(Model):
    """A model whose arithmetic for one history needs torch alone, so that it can be traced to ONNX."""

    def embed(self, items: np.ndarray | slice) -> torch.Tensor:
        """What the network reads of each item. An export holds it as a table."""
        return self.items(items)

    @abstractmethod
    def encode_one(self, events: Events) -> torch.Tensor:
        """(1, D): what `encode` gives for the whole history, by the same code."""


class Counting(Model):
    """A model whose score is the item's own, its one number in `items`, plus a bonus for a few items."""

    def bonuses(self, states: torch.Tensor) -> "csr_array":
        """(N, items), none negative."""
        from scipy.sparse import csr_array

        return csr_array((len(states), len(self.items)))


class PairModel(Model):
    """A model whose scores are no dot products. Its config sets `dot_product` to False."""

    @abstractmethod
    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor: ...

    def score_pairs(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        return self.score_sets(states, items[:, None])[:, 0]

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        """In blocks of a bounded number of pairs."""
        pairs = PAIRS_AT_ONCE if states.is_cpu else 32 * PAIRS_AT_ONCE
        height = min(len(states), math.isqrt(pairs))
        width, numbers = pairs // height, np.arange(*items.indices(len(self.items)))
        for block, columns in zip(states.split(height), out.split(height, 1), strict=True):
            for low in range(0, len(numbers), width):
                columns[low : low + width] = self.score_sets(block, numbers[None, low : low + width]).T
