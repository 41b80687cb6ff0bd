"""BSARec (Shin and colleagues, 2024): each block mixes attention with a Fourier filter along time.

The filter looks both ways, so each prefix has a pass of its own. Keeping the lowest frequencies of a
window is a circular convolution, which we apply to the real events alone: padding counts as zero.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.layers.attention import at
from seqrec.models.layers.grid import Cells
from seqrec.models.sequential.transformer import Block, BlocksConfig, Transformer

Context = tuple[torch.Tensor, torch.Tensor]
"""The attention mask, and the low-pass filter (R, W, W)."""


class BSARecConfig(BlocksConfig):
    starts_popular = True

    kind: Literal["bsarec"] = "bsarec"
    filtered: float = Field(0.7, ge=0, le=1)
    """The filter's share."""
    cutoff: PositiveInt = 5
    """c: the lowest c // 2 + 1 frequencies are low."""

    def build(self, facts: Facts) -> Model:
        return BSARec(self, facts)


class BSARec(Transformer):
    one_pass = False
    from_end = True
    kernel: torch.Tensor

    def __init__(self, config: BSARecConfig, facts: Facts) -> None:
        super().__init__(config, facts, lambda: FilterBlock(config))
        kernel = np.fft.irfft(np.ones(config.cutoff // 2 + 1), config.max_len)
        self.register_buffer("kernel", torch.from_numpy(kernel).float(), persistent=False)

    def encode(self, batch: Batch) -> torch.Tensor:
        return super().encode(Batch.whole(batch.prefixes()))

    def context(self, cells: Cells) -> Context:
        return cells.mask(), self.kernel[cells.distances] * cells.visible(causal=False)[:, 0]


class FilterBlock(Block):
    def __init__(self, config: BSARecConfig) -> None:
        super().__init__(config)
        self.filtered = config.filtered
        self.high_gain = nn.Parameter(torch.randn(config.dim))  # its square root
        self.filter_norm = nn.LayerNorm(config.dim)

    def mix(self, x: torch.Tensor, context: Context, outputs: torch.Tensor | None) -> torch.Tensor:
        mask, low_pass = context
        own, low = at(outputs, x, low_pass @ x)
        filtered = self.filter_norm(own + self.dropout(low + self.high_gain.square() * (own - low)))
        return torch.lerp(super().mix(x, mask, outputs), filtered, self.filtered)
