"""SHAN (Ying and colleagues, 2018): the user's vector attends to their earlier items, then to the latest.

    l = Σ_{j∈L} softmax_j(p_u·ReLU(W₁e_j + b₁)) e_j
    h = Σ_{x∈S or x=l} softmax_x(p_u·ReLU(W₂x + b₂)) x

s_j = h·e_j + b_j. A log has no baskets, so S is the last few items, and L all before them.
"""

from dataclasses import replace
from typing import Literal

import numpy as np
import torch
from pydantic import PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.devices import upload
from seqrec.models.base import WHOLE_HISTORIES, Model
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.running import prefix_sums

LOGIT_BOUND = 30
"""The softmax over L is a ratio of running sums, which have no maximum to subtract."""


class SHANConfig(FactorConfig):
    tasks = ("ranking",)
    sequential = True

    kind: Literal["shan"] = "shan"
    recent: PositiveInt = 2
    """The number of latest items that make up the short term."""

    def build(self, facts: Facts) -> Model:
        return SHAN(self, facts)


class SHAN(BiasedMF):
    """An unknown user's vector is zero, so they attend to all their items alike."""

    window = WHOLE_HISTORIES
    first_target = 1

    def __init__(self, config: SHANConfig, facts: Facts) -> None:
        super().__init__(config.dim, facts)
        self.recent = config.recent
        self.long, self.short = nn.Linear(config.dim, config.dim), nn.Linear(config.dim, config.dim)

    def knows(self, users: np.ndarray) -> np.ndarray:
        """Without items to attend to, a user's vector says nothing."""
        return np.zeros(len(users), bool)

    def encode(self, batch: Batch) -> torch.Tensor:
        histories, user = batch.histories, super().encode(batch)
        e = self.items(histories.items)[:, :-1]
        readers = self.users(histories.users[histories.owners])[:, :-1]
        weights = (readers * self.long(e).relu()).sum(1, keepdim=True).clamp(-LOGIT_BOUND, LOGIT_BOUND).exp()
        earlier = replace(batch, lengths=np.maximum(batch.lengths - self.recent, 0))
        sums = prefix_sums(torch.cat([weights * e, weights], 1), earlier)
        none = upload(earlier.lengths[:, None] == 0, self.device, bool)
        latest = batch.recent(self.recent)
        x = torch.cat([(sums[:, :-1] / (sums[:, -1:] + none))[:, None], self.items(latest)[..., :-1]], 1)
        absent = torch.cat([none, upload(latest == UNKNOWN, self.device, bool)], 1)
        logits = (user[:, None, :-1] * self.short(x).relu()).sum(2).masked_fill(absent, -1e4)
        return torch.cat([(logits.softmax(1)[..., None] * x).sum(1), user[:, -1:]], 1)
