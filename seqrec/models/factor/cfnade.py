"""CF-NADE (Zheng and colleagues, 2016), user-based, with weights shared among the rating levels.

    h = tanh(c + n^(−1/2) Σ_{n rated i} Σ_{k≤r_i} W_ik)          p_j = softmax_k(Σ_{l≤k} (b_jl + V_jl·h))

It predicts the mean of p_j. Our W, V and b are a part that all items share plus the item's own, so an unknown
item has the shared one; and we scale the sum, so that a long history does not saturate h.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import WHOLE_HISTORIES, Model, PairModel, Table
from seqrec.models.config import ModelConfig
from seqrec.models.layers.attention import normal
from seqrec.models.layers.products import products
from seqrec.models.layers.ratings import Levels, ratings_in
from seqrec.models.layers.running import prefix_bags


class CFNADEConfig(ModelConfig):
    tasks = ("rating",)
    sequential = False
    dot_product = False

    kind: Literal["cfnade"] = "cfnade"
    dim: PositiveInt = 16
    """The width of the hidden layer."""

    def build(self, facts: Facts) -> Model:
        return CFNADE(self.dim, facts)


class CFNADE(PairModel):
    """The item table holds b."""

    window = WHOLE_HISTORIES
    first_target = 0

    def __init__(self, dim: int, facts: Facts) -> None:
        super().__init__()
        assert facts.scale is not None
        self.scale, self.rating_levels = facts.scale, Levels(facts.scale)
        self.shape, items = (len(self.rating_levels), dim), len(facts.counts)
        self.items = Table(torch.zeros(items, self.shape[0]))
        self.inputs, self.outputs = (
            Table(torch.zeros(items, self.shape[0] * dim), sparse=True) for _ in range(2)
        )
        self.shared_inputs, self.shared_outputs = (nn.Parameter(normal(*self.shape)) for _ in range(2))
        self.hidden_bias = nn.Parameter(torch.zeros(dim))
        spread = max(facts.scale.deviation, self.rating_levels.step)
        bell = -0.5 * ((self.rating_levels.values - facts.scale.mean) / spread) ** 2
        self.shared_biases = nn.Parameter(torch.tensor(np.diff(bell, prepend=0)).float())

    def encode(self, batch: Batch) -> torch.Tensor:
        reached = upload(self.rating_levels.reached(ratings_in(batch.histories)), self.device, np.float32)
        own = self.inputs(batch.histories.items).unflatten(1, self.shape)
        inputs = (reached[:, :, None] * own).sum(1) + reached @ self.shared_inputs
        return (prefix_bags(inputs, batch) + self.hidden_bias).tanh()

    def logits(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """(levels, N, K), for the items of `score_sets`. A short last dimension would be slow to reduce."""
        own = products(states[:, None], self.outputs(items).unflatten(2, self.shape)) + self.items(items)
        shared = nn.functional.linear(states, self.shared_outputs, self.shared_biases)
        return (own + shared[:, None]).movedim(2, 0).float().cumsum(0)

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        values = upload(self.rating_levels.values, self.device, np.float32)
        return torch.tensordot(values, self.logits(states, items).softmax(0), 1)
