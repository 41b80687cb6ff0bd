"""SVD++ (Koren, 2008): BiasedMF whose user vector also has a part for each item that the user chose.

    r̂ = μ + b_u + b_j + (p_u + |N|^(−1/2) Σ_{i∈N} y_i)·q_j

N is the history that the model is given, so a new user's items count at once.
"""

from typing import Literal

import torch
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.windows import Windows
from seqrec.models.base import WHOLE_HISTORIES, Model, Table, Training
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig, Rows, start_biases
from seqrec.models.layers.running import prefix_bags


class SVDPPConfig(FactorConfig):
    tables = ("implicit",)

    kind: Literal["svdpp"] = "svdpp"

    def build(self, facts: Facts) -> Model:
        return SVDPP(self.dim, facts)


class SVDPP(BiasedMF):
    window = WHOLE_HISTORIES

    def __init__(self, dim: int, facts: Facts) -> None:
        super().__init__(dim, facts)
        self.implicit = Table(torch.zeros(len(facts.counts), dim))

    def prime(self, training: Training) -> None:
        if self.scale:
            start_biases(self, training)

    def encode(self, batch: Batch) -> torch.Tensor:
        known = batch.known()
        return super().encode(batch) + F.pad(prefix_bags(self.implicit(known.histories.items), known), (0, 1))

    def touched(self, users: Rows, items: Rows, targets: Windows) -> dict[str, Rows]:
        return {"implicit": items}
