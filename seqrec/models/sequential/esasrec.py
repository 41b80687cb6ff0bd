"""eSASRec (Tikhonovich and colleagues, 2025): SASRec with LiGR's blocks, which are pre-norm and gated.

Positions count from a history's first event, not back from its last, so one pass serves all prefixes.
"""

from typing import Literal

import torch
from torch import nn
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.layers.attention import Attention, at, linear
from seqrec.models.sequential.transformer import BlocksConfig, Transformer


class ESASRecConfig(BlocksConfig):
    kind: Literal["esasrec"] = "esasrec"

    def build(self, facts: Facts) -> Model:
        return Transformer(self, facts, lambda: LiGRBlock(self), normed=False)


class LiGRBlock(Attention):
    def __init__(self, config: BlocksConfig) -> None:
        super().__init__(config.dim, config.heads, config.dropout)
        self.attention_norm, self.output_norm = nn.LayerNorm(config.dim), nn.LayerNorm(config.dim)
        self.attention_gate, self.output_gate = linear(config.dim, config.dim), linear(config.dim, config.dim)
        self.widen = linear(config.dim, 2 * config.inner, bias=False)
        self.narrow = linear(config.inner, config.dim, bias=False)

    def forward(self, x: torch.Tensor, mask: torch.Tensor, outputs: torch.Tensor | None) -> torch.Tensor:
        x, attended = at(outputs, x, self.attend(self.attention_norm(x), mask))
        x = x + self.attention_gate(x).sigmoid() * self.dropout(self.merge(attended))
        gate, value = self.widen(self.output_norm(x)).chunk(2, -1)
        return x + self.output_gate(x).sigmoid() * self.dropout(
            self.narrow(self.dropout(F.silu(gate) * value))
        )
