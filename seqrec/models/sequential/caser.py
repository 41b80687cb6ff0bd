"""Caser (Tang and Wang, 2018): convolutions over the last few items, beside a vector for the user."""

from typing import Literal, cast

import numpy as np
import torch
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat, PositiveInt
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import RECENT_WINDOWS, Model, Table, with_one
from seqrec.models.config import ModelConfig
from seqrec.models.layers.attention import normal
from seqrec.models.layers.dropout import Dropout


class CaserConfig(ModelConfig):
    kind: Literal["caser"] = "caser"
    dim: PositiveInt = 64
    """The width of states and item vectors."""
    recent: int = Field(5, ge=1, le=50)
    """L, the number of latest items that are read."""
    horizontal: PositiveInt = 16
    """Filters of each height, 1 to L."""
    vertical: PositiveInt = 4
    """The number of vertical filters."""
    user_weight: NonNegativeFloat = 1.0
    """Scales p_u. At full weight it soon memorises the user's own items, which then crowd the top."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of activations that training drops."""

    def build(self, facts: Facts) -> Model:
        return Caser(self, facts)


class Caser(Model):
    """A state is [z, p_u]. Items have a second table for scoring, whose last column is the bias."""

    users: Table

    def __init__(self, config: CaserConfig, facts: Facts) -> None:
        super().__init__()
        dim, self.recent, self.window = config.dim, config.recent, RECENT_WINDOWS * config.recent
        self.user_weight = config.user_weight
        self.items = Table(normal(len(facts.counts), dim))
        self.outputs = Table(normal(len(facts.counts), 2 * dim + 1))
        self.users = Table(torch.zeros(facts.users, dim), sparse=True)
        self.horizontal = nn.ModuleList(
            nn.Linear(height * dim, config.horizontal) for height in range(1, self.recent + 1)
        )
        self.vertical = nn.Linear(self.recent, config.vertical)
        self.dropout = Dropout(config.dropout)
        self.output = nn.Linear(config.vertical * dim + config.horizontal * self.recent, dim)

    def encode(self, batch: Batch) -> torch.Tensor:
        # The prefixes of a history overlap, so the filters are applied once at each event that any reads.
        _, first, which = np.unique(batch.recent_events(self.recent), return_index=True, return_inverse=True)
        places = upload(which.reshape(-1, self.recent), self.device)
        spans = sliding_window_view(batch.recent(2 * self.recent - 1), self.recent, 1)
        x = self.items(spans[np.divmod(first, self.recent)].T)  # (L, E, D): the items up to each event
        vertical = self.vertical(x.flatten(1).T).view(len(first), x.shape[2] * self.vertical.out_features)
        features = [vertical.index_select(0, places[:, -1])]
        for older, responses in enumerate(self._responses(x)):
            features.append(F.embedding_bag(places[:, older:], responses, mode="max").relu())
        z = self.output(self.dropout(torch.cat(features, 1))).relu()
        return torch.cat([z, self.user_weight * self.users(batch.histories.users[batch.owners])], 1)

    def _responses(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """For each height, (E, filters): on the last so many items of `x`. One product serves all heights."""
        length, _, dim = x.shape
        heights = cast(list[nn.Linear], self.horizontal)
        weights = torch.cat([F.pad(each.weight, (length * dim - each.in_features, 0)) for each in heights])
        biases = torch.cat([each.bias for each in heights])
        return torch.addbmm(biases, x, weights.T.unflatten(0, (length, dim))).chunk(length, 1)

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return with_one(states)

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return self.outputs(items)
