"""I-AutoRec (Sedhain and colleagues, 2015): an autoencoder of each item's training ratings.

    h_j = sigmoid(c + Σ_{raters v} z_vj·V_v)          r̂ = μ + b_u + b_j + W_u·h_j

We standardise the inputs z and add b_j, so an unknown user gets μ + b_j, and not the mean for every item.
"""

from typing import Literal

import numpy as np
import torch
from torch import nn

from seqrec.data.facts import Facts
from seqrec.data.histories import Histories
from seqrec.devices import upload
from seqrec.models.base import Model, Table, Training
from seqrec.models.factor.biased_mf import FactorConfig, start_biases
from seqrec.models.factor.columns import ColumnModel
from seqrec.models.layers.attention import normal
from seqrec.models.layers.ratings import standardised


class AutoRecConfig(FactorConfig):
    tasks = ("rating",)

    kind: Literal["autorec"] = "autorec"

    def build(self, facts: Facts) -> Model:
        return AutoRec(self.dim, facts)


class AutoRec(ColumnModel):
    """BiasedMF whose item vectors are computed. The user table holds W and b_u, the item table b_j."""

    def __init__(self, dim: int, facts: Facts) -> None:
        super().__init__(dim, dim, facts)
        self.items = Table(torch.zeros(len(facts.counts), 1))
        self.encoder = Table(normal(facts.users, dim), sparse=True)
        self.hidden_bias = nn.Parameter(torch.zeros(dim))

    def prime(self, training: Training) -> None:
        super().prime(training)
        start_biases(self, training)

    def summary(self, columns: Histories) -> torch.Tensor:
        assert self.scale is not None
        inputs = nn.functional.embedding_bag(
            upload(columns.items, self.device),
            self.encoder.weight,
            upload(columns.offsets, self.device),
            mode="sum",
            sparse=True,
            per_sample_weights=upload(standardised(columns, self.scale), self.device, np.float32),
        )
        return (inputs[:-1] + self.hidden_bias).sigmoid()  # the last offset begins an empty bag

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return torch.cat([self.summaries(items), self.items(items)], -1)
