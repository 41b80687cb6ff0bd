"""LLM-ESR (Liu and colleagues, 2024): an item's id and its text are two views, which attend to each other.

One stack of blocks then encodes both. Unlike in the authors' code the cross-attention is causal, or each
position would see its own target.
"""

from typing import Literal

import numpy as np
import torch
from torch import nn

from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.layers.attention import INIT_STD, Attention
from seqrec.models.layers.grid import Cells
from seqrec.models.layers.text import TextProjection
from seqrec.models.sequential.transformer import Block, BlocksConfig, Transformer


class LLMESRConfig(BlocksConfig):
    own_text = True

    kind: Literal["llmesr"] = "llmesr"
    text: str = "auto"
    residual: bool = True
    """Whether cross-attention adds to a view. In the authors' code it replaces it."""

    def build(self, facts: Facts) -> Model:
        return LLMESR(self, facts)


class LLMESR(Transformer):
    def __init__(self, config: LLMESRConfig, facts: Facts) -> None:
        super().__init__(config, facts, lambda: Block(config))
        self.residual = config.residual
        self.semantic = TextProjection(facts, config.dim)
        self.crossings = nn.ModuleList(Crossing(config.dim, config.heads, 0) for _ in range(2))
        text = self.semantic.text
        components = text @ torch.linalg.eigh(text.T @ text).eigenvectors.flip(1)[:, : config.dim]
        scaled = components * (INIT_STD / components.std().clamp(min=1e-9))
        self.items.weight.detach()[:, : scaled.shape[1]] = scaled

    def embed(self, items: np.ndarray | slice) -> torch.Tensor:
        return self.vectors(items)

    def states(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        mask = cells.mask()
        views = [self.placed(view, cells) for view in vectors.chunk(2, 2)]
        x = torch.cat(
            [cross(*pair, mask) for cross, pair in zip(self.crossings, (views, views[::-1]), strict=True)]
        )
        x = x + torch.cat(views) if self.residual else x  # (2R, W, D)
        outputs = torch.stack([cells.outputs, cells.outputs + cells.positions.numel()], 1).flatten()
        return self.transform(x, mask.repeat(2, 1, 1, 1), outputs).view(-1, 2 * x.shape[2])

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return torch.cat([self.items(items), self.semantic(items)], -1)


class Crossing(Attention):
    def forward(self, view: torch.Tensor, other: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        """What the `other` view finds in this one."""
        return self.merge(self.attend(other, mask, view))
