"""What every model offers to objectives and to ranking."""

from abc import abstractmethod

import torch
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch


class ItemTable(nn.Module):
    """One vector for each item."""

    def __init__(self, vectors: torch.Tensor, *, trainable: bool = True) -> None:
        super().__init__()
        self.weight = nn.Parameter(vectors, requires_grad=trainable)
        self.sparse = False
        """Whether look-ups give sparse gradients. Training sets it when it samples the catalogue."""

    def __len__(self) -> int:
        return len(self.weight)

    def forward(self, items: torch.Tensor) -> torch.Tensor:
        return F.embedding(items, self.weight, sparse=self.sparse)


class Model(nn.Module):
    """Encodes histories into states, and scores states against items."""

    items: ItemTable
    window: int
    """The most events that `encode` takes from one history."""

    @abstractmethod
    def encode(self, batch: Batch) -> torch.Tensor:
        """The states at `batch.outputs`, (N, D). Each depends only on its own history up to that event."""

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        """Write the scores of a range of C items for N states into `out`, (C, N)."""
        torch.mm(self.items.weight[items], states.T, out=out)
