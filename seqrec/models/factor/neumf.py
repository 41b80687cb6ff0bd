"""NeuMF (He and colleagues, 2017): s = w·[p_u ∘ q_j; MLP([p'_u; q'_j])], here with BiasedMF's biases."""

import itertools
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

from seqrec.data.facts import Facts
from seqrec.models.base import Model, PairModel
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.products import products


class NeuMFConfig(FactorConfig):
    tasks = ("ranking",)
    dot_product = False

    kind: Literal["neumf"] = "neumf"
    layers: tuple[PositiveInt, ...] = Field((32, 16, 8), min_length=1)
    """The MLP's widths. The first is also that of p' and q'."""

    def build(self, facts: Facts) -> Model:
        return NeuMF(self, facts)


class NeuMF(PairModel, BiasedMF):
    """A table's row is [p, p', bias]. The first layer is applied to each side before they are paired."""

    def __init__(self, config: NeuMFConfig, facts: Facts) -> None:
        first = config.layers[0]
        super().__init__(config.dim + first, facts)
        self.sizes = [config.dim, first, 1]
        self.product = nn.Parameter(torch.ones(config.dim))
        self.from_user, self.from_item = nn.Linear(first, first), nn.Linear(first, first, bias=False)
        self.layers = nn.ModuleList(nn.Linear(*sizes) for sizes in itertools.pairwise((*config.layers, 1)))

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        p, deep_p, user_bias = states[:, None].split(self.sizes, 2)
        q, deep_q, item_bias = self.items(items).split(self.sizes, 2)
        x = self.from_user(deep_p) + self.from_item(deep_q)
        for layer in self.layers:
            x = layer(x.relu())
        return (products(p * self.product, q[:, :, None]) + x + user_bias + item_bias)[..., 0]
