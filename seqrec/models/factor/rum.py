"""RUM (Chen and colleagues, 2018): each candidate reads a memory of the user's history.

    s_j = (p_u + alpha Σ_k z_jk m_k)·e_j + b_j

Item-level: the slots m_k are the last items' vectors, and z_j = softmax_k(e_j·m_k). Feature-level: z_j =
softmax_k(e_j·f_k) with learned keys, and item i writes

    m_k ← m_k ∘ (1 − z_ik sigmoid(E e_i)) + z_ik tanh(A e_i)
"""

from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat, PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, ranges
from seqrec.models.base import RECENT_WINDOWS, Model, PairModel, look_up
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.gru import with_spare_event
from seqrec.models.layers.products import matches, products
from seqrec.models.layers.running import scan


class RUMConfig(FactorConfig):
    tasks = ("ranking",)
    dot_product = False

    kind: Literal["rum"] = "rum"
    memory: Literal["items", "features"] = "items"
    """The item-level or the feature-level memory."""
    slots: PositiveInt = 5
    """The number of slots in the memory."""
    alpha: PositiveFloat = 1.0
    """The memory's weight beside the user's vector."""

    def build(self, facts: Facts) -> Model:
        return RUM(self, facts) if self.memory == "items" else FeatureRUM(self, facts)


class RUM(PairModel, BiasedMF):
    """A state is [p_u, b_u], then the slots. An empty one is zero."""

    def __init__(self, config: RUMConfig, facts: Facts) -> None:
        super().__init__(config.dim, facts)
        self.config, self.window = config, RECENT_WINDOWS * config.slots

    def encode(self, batch: Batch) -> torch.Tensor:
        return torch.cat([super().encode(batch), self.memory(batch).flatten(1)], 1)

    def memory(self, batch: Batch) -> torch.Tensor:
        return self.items(batch.recent(self.config.slots))[..., :-1]

    def address(self, fits: torch.Tensor, slots: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        """The logits of z, (N, slots, K)."""
        return fits - 1e4 * ~slots.any(2, keepdim=True)

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        user, slots = states.tensor_split([self.config.dim + 1], 1)
        slots, rows = slots.unflatten(1, (self.config.slots, self.config.dim)), self.items(items)
        vectors = rows[..., :-1]
        fits = matches(slots, vectors)  # (N, slots, K)
        read = (self.address(fits, slots, vectors).softmax(1) * fits).sum(1)
        static = products(self.queries(user)[:, None], rows[:, :, None])[..., 0] + self.levels(user)[:, None]
        return static + self.config.alpha * read


class FeatureRUM(RUM):
    def __init__(self, config: RUMConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.keys = nn.Linear(config.dim, config.slots, bias=False)
        self.erase, self.add = nn.Linear(config.dim, config.dim), nn.Linear(config.dim, config.dim)

    def memory(self, batch: Batch) -> torch.Tensor:
        histories = with_spare_event(batch.histories)
        e = self.items(histories.items)[:, None, :-1]
        z = self.keys(e).softmax(2).mT  # (T, slots, 1)
        written = scan(z * self.add(e).tanh(), ranges(0, histories.lengths), 1 - z * self.erase(e).sigmoid())
        return look_up(written.flatten(1), np.where(batch.lengths > 0, batch.ends - 1, UNKNOWN))

    def address(self, fits: torch.Tensor, slots: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
        return self.keys(vectors).mT
