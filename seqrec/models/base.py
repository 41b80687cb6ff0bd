"""What every model offers to objectives, evaluation and serving."""

from abc import abstractmethod

import numpy as np
import torch
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import RatingScale
from seqrec.data.histories import UNKNOWN
from seqrec.devices import upload

WHOLE_HISTORIES = 2**30
"""The window of a model that has none."""


class Table(nn.Module):
    """One vector for each item, or each user."""

    def __init__(self, vectors: torch.Tensor, *, trainable: bool = True, sparse: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(vectors, requires_grad=trainable)
        self.sparse = sparse
        """Whether look-ups give sparse gradients. Training sets it for a large catalogue."""

    def __len__(self) -> int:
        return len(self.weight)

    def forward(self, rows: np.ndarray) -> torch.Tensor:
        """The vectors of an array of indices. That of `UNKNOWN` is zero."""
        vectors = F.embedding(
            upload(np.maximum(rows, 0), self.weight.device), self.weight, sparse=self.sparse
        )
        known = rows != UNKNOWN
        return vectors if known.all() else vectors * upload(known[..., None], self.weight.device, np.float32)


class Model(nn.Module):
    """Encodes prefixes of histories into states, and scores states against items."""

    items: Table
    users: Table | None
    window: int
    """The most events that `encode` takes from one history."""
    first_target = 1
    """The length of the shortest prefix that has a state."""
    scale: RatingScale | None = None
    """Set if the scores are ratings. Such a model also reads unknown items, for their ratings."""

    def __init__(self) -> None:
        super().__init__()
        self.users = None

    @property
    def device(self) -> torch.device:
        return self.items.weight.device

    def knows(self, users: np.ndarray) -> np.ndarray:
        """Whether training has taught the model anything about each user."""
        return np.zeros(len(users), bool) if self.users is None else self.users(users).any(1).cpu().numpy()

    @abstractmethod
    def encode(self, batch: Batch) -> torch.Tensor:
        """The state after each prefix, (N, D). It depends on nothing but that prefix and its user."""

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        """The vectors whose dot products with the items' order them as `score` does."""
        return states

    def levels(self, states: torch.Tensor) -> torch.Tensor | None:
        """(N,): what a state adds to the scores of all items alike."""
        return None

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        """Write the scores of a range of C items for N states into `out`, (C, N)."""
        torch.mm(self.items.weight[items], self.queries(states).T, out=out)
        if (levels := self.levels(states)) is not None:
            out += levels

    def score_pairs(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """(N,): the score of item i for state i."""
        scores, levels = (self.queries(states) * self.items(items)).sum(1), self.levels(states)
        return scores if levels is None else scores + levels
