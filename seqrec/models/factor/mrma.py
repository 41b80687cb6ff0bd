"""MRMA (Li and colleagues, 2017): a mixture of factor models of different ranks.

    r̂ = Σ_k alpha_uk·beta_jk·r̂_k / Σ_k alpha_uk·beta_jk          r̂_k = μ + b_u + b_j + p_uk·q_jk

We learn log alpha and log beta, which keeps the weights positive. The members share their biases.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model, PairModel, Table
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.products import products


class MRMAConfig(FactorConfig):
    tasks = ("rating",)
    dot_product = False
    shape = ("dim", "members", "text")

    kind: Literal["mrma"] = "mrma"
    members: PositiveInt = Field(4, le=64)
    """The number of factor models. Their ranks rise evenly to `dim`."""
    mixed: bool = True
    """Whether the members' weights are learned. If not, each learns from all ratings alike."""

    def build(self, facts: Facts) -> Model:
        return MRMA(self, facts)


class MRMA(PairModel, BiasedMF):
    """The members' factors stand side by side in BiasedMF's tables. A state is [p_u, b_u, log alpha_u]."""

    def __init__(self, config: MRMAConfig, facts: Facts) -> None:
        ranks = [-(-config.dim * number // config.members) for number in range(1, config.members + 1)]
        super().__init__(sum(ranks), facts)
        self.ranks = ranks
        self.user_weights, self.item_weights = (
            Table(torch.zeros(count, config.members), trainable=config.mixed, sparse=True)
            for count in (facts.users, len(facts.counts))
        )

    def encode(self, batch: Batch) -> torch.Tensor:
        return torch.cat([super().encode(batch), self.user_weights(batch.histories.users[batch.owners])], 1)

    def members(self, states: torch.Tensor, items: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        """Each member's prediction and its weight, (N, K, M), for the items of `score_sets`."""
        user, log_alpha = states.tensor_split([-len(self.ranks)], 1)
        *queries, _ = user[:, None].split([*self.ranks, 1], -1)
        *vectors, biases = self.items(items)[:, :, None].split([*self.ranks, 1], -1)
        tastes = torch.cat(list(map(products, queries, vectors)), 2)
        weights = (log_alpha[:, None] + self.item_weights(items)).movedim(2, 0).softmax(0).movedim(0, 2)
        return tastes + biases[..., 0] + self.levels(user)[:, None, None], weights

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        return torch.mul(*self.members(states, items)).sum(2)
