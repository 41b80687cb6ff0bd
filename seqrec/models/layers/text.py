"""Item text as a part of item vectors."""

import copy
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from seqrec.data.facts import Facts
from seqrec.models.base import Table, look_up
from seqrec.models.layers.attention import linear


class TextProjection(nn.Module):
    """A learned linear map of each item's frozen text vector. It is indexed as a `Table` is."""

    text: torch.Tensor

    def __init__(self, facts: Facts, width: int) -> None:
        super().__init__()
        self.register_buffer("text", torch.from_numpy(facts.features["text"]), persistent=False)
        self.map = linear(self.text.shape[1], width, bias=False)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The averaged and the best model share the text with the one that is trained."""
        memo[id(self.text)], twin = self.text, copy.copy(self)
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin

    def forward(self, rows: np.ndarray | slice) -> torch.Tensor:
        if isinstance(rows, slice):
            return self.map(self.text[rows])
        distinct, places = np.unique(rows, return_inverse=True)
        return look_up(self.map(look_up(self.text, distinct)), places.reshape(rows.shape))


class TextTable(Table):
    """An item's own vector plus a projection of its text."""

    def __init__(self, table: Table, facts: Facts) -> None:
        super().__init__(table.weight.detach(), sparse=table.sparse)
        self.projection = TextProjection(facts, table.weight.shape[1])

    def forward(self, rows: np.ndarray | slice) -> torch.Tensor:
        return super().forward(rows) + self.projection(rows)
