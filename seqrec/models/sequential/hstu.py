"""HSTU (Zhai and colleagues, 2024): gated attention without a softmax, biased by distance and elapsed time.

A score is the cosine of state and item, divided by a temperature.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import nn
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.data.histories import SECOND
from seqrec.models.base import Model
from seqrec.models.config import TimedConfig
from seqrec.models.layers.attention import at, linear, normal, picked
from seqrec.models.layers.dropout import Dropout
from seqrec.models.layers.grid import Cells
from seqrec.models.sequential.transformer import StackConfig, Transformer

BUCKETS, BUCKET_WIDTH = 129, 0.301
"""Elapsed seconds fall into buckets of this width in their natural logarithm."""

Context = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""Which cells each one sees (R, 1, W, W), their distances (W, W), and their buckets (R, W, W)."""


class HSTUConfig(StackConfig, TimedConfig):
    kind: Literal["hstu"] = "hstu"
    temperature: PositiveFloat = 0.05
    """Divides the cosine of state and item."""

    def build(self, facts: Facts) -> Model:
        return HSTU(self, facts)


class HSTU(Transformer):
    def __init__(self, config: HSTUConfig, facts: Facts) -> None:
        super().__init__(config, facts, lambda: HSTUBlock(config), normed=False)
        self.config = config
        self.reads_query_time = config.times == "query"
        # In training the next event's time is the query time. Elsewhere that event may have been dropped.
        self.one_pass = not self.reads_query_time

    def inputs(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        return self.placed(vectors * self.config.dim**0.5, cells)

    def context(self, cells: Cells) -> Context:
        then = torch.zeros_like(cells.positions) if self.config.times == "none" else cells.times // SECOND
        now = cells.asked // SECOND if self.reads_query_time else then
        elapsed = (now[:, :, None] - then[:, None]).clamp(min=1).float()
        buckets = (elapsed.log() / BUCKET_WIDTH).long().clamp(max=BUCKETS - 1)
        return cells.visible(), cells.distances, buckets

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return F.normalize(states, dim=-1, eps=1e-6) / self.config.temperature

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return F.normalize(self.items(items), dim=-1, eps=1e-6)


class HSTUBlock(nn.Module):
    def __init__(self, config: HSTUConfig) -> None:
        super().__init__()
        self.heads, self.max_len = config.heads, config.max_len
        self.uvqk = linear(config.dim, 4 * config.dim, bias=False)
        self.by_distance, self.by_time = nn.Parameter(normal(config.max_len)), nn.Parameter(normal(BUCKETS))
        self.merge = linear(config.dim, config.dim)
        self.dropout = Dropout(config.dropout)

    def forward(self, x: torch.Tensor, context: Context, outputs: torch.Tensor | None) -> torch.Tensor:
        visible, distances, buckets = context
        gate, vqk = F.silu(self.uvqk(_normed(x))).tensor_split([x.shape[2]], 2)
        v, q, k = vqk.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # (R, H, W, D/H)
        bias = picked(self.by_distance, distances) + picked(self.by_time, buckets)
        weights = F.silu(q @ k.mT + bias[:, None]) * visible
        x, gate, attended = at(outputs, x, gate, (weights @ v).transpose(1, 2).flatten(2))
        return x + self.merge(self.dropout(gate * _normed(attended / self.max_len)))


def _normed(x: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(x, x.shape[-1:], eps=1e-6)
