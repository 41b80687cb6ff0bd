"""The causal Transformer of SASRec (Kang and McAuley, 2018), in the post-norm form that UFRec builds on.

Positions count from a history's first event, so one causal pass gives the state of every prefix.
"""

from collections.abc import Callable
from typing import Any, ClassVar, Literal, cast

import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Events, Exportable, Model, Table
from seqrec.models.config import HeadsConfig, ModelConfig
from seqrec.models.counting.popular import PRIOR_UNIT, log_popularity, skew
from seqrec.models.layers.attention import Attention, at, linear, normal
from seqrec.models.layers.dropout import Dropout
from seqrec.models.layers.grid import Cells, Grid

SKEWED = 0.7
"""In nats. `sasrec` collapsed at 0.8. At 0.6 it did not, and a start from popularity gained nothing."""


class StackConfig(HeadsConfig):
    """Of any model with blocks of attention."""

    blocks: PositiveInt = 2
    """The number of blocks of attention."""
    max_len: PositiveInt = 50
    """The window: the most events read at once."""
    dropout: float = Field(0.5, ge=0, lt=1)
    """The share of activations that training drops."""


class BlocksConfig(StackConfig):
    """Of those whose blocks have a feed-forward layer too."""

    shape = (*ModelConfig.shape, "blocks", "heads", "inner", "max_len")

    starts_popular: ClassVar[bool] = False
    """Whether a fresh model begins with popularity in the last column of its states and items, if skewed.

    Else the quickest way to learn it is one state for all histories, where post-norm blocks get stuck.
    """

    inner: PositiveInt = 256
    """The width of the feed-forward layers."""

    @torch.no_grad()
    def fresh(self, facts: Facts) -> Model:
        model = cast(Transformer, super().fresh(facts))
        if self.starts_popular and skew(facts.audience) > SKEWED:
            norm = cast(Block, model.blocks[-1]).output_norm
            norm.weight[-1], norm.bias[-1] = 0, PRIOR_UNIT
            model.items.weight[:, -1] = torch.from_numpy(log_popularity(facts.audience) / PRIOR_UNIT)
        return model


class TransformerConfig(BlocksConfig):
    starts_popular = True

    kind: Literal["transformer"] = "transformer"

    def build(self, facts: Facts) -> Model:
        return Transformer(self, facts, lambda: Block(self))


class Transformer(Exportable):
    """Item and position vectors, through blocks that each take (cells, `context`, outputs or None)."""

    from_end = False
    """Whether positions count back from a history's last event, which rules out one pass."""

    def __init__(
        self, config: StackConfig, facts: Facts, block: Callable[[], nn.Module], normed: bool = True
    ) -> None:
        super().__init__()
        self.window = config.max_len
        self.items = Table(normal(len(facts.counts), config.dim))
        self.positions = nn.Parameter(normal(config.max_len, config.dim))
        self.norm = nn.LayerNorm(config.dim) if normed else nn.Identity()
        self.dropout = Dropout(config.dropout)
        self.blocks = nn.ModuleList(block() for _ in range(config.blocks))

    def encode(self, batch: Batch) -> torch.Tensor:
        grid = Grid.pack(batch)
        return self.states(self.embed(grid.items), grid.upload(self.device))

    def encode_one(self, events: Events) -> torch.Tensor:
        return self.states(events.vectors[None], Cells.row(events))

    def states(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        """(R, W, E) to (N, D). Export traces this and all that it calls, so they use torch alone."""
        return self.transform(self.inputs(vectors, cells), self.context(cells), cells.outputs)

    def inputs(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        return self.placed(vectors, cells)

    def placed(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        """(R, W, D)"""
        positions = cells.remaining if self.from_end else cells.positions
        return self.dropout(self.norm(vectors + F.embedding(positions, self.positions)))

    def context(self, cells: Cells) -> Any:
        """What all blocks need to know of the grid."""
        return cells.mask()

    def transform(self, x: torch.Tensor, context: Any, outputs: torch.Tensor) -> torch.Tensor:
        for number, block in enumerate(self.blocks, 1):
            x = block(x, context, outputs if number == len(self.blocks) else None)
        return x


class Block(Attention):
    def __init__(self, config: BlocksConfig) -> None:
        super().__init__(config.dim, config.heads, config.dropout)
        self.attention_norm = nn.LayerNorm(config.dim)
        self.widen = linear(config.dim, config.inner)
        self.narrow = linear(config.inner, config.dim)
        self.output_norm = nn.LayerNorm(config.dim)

    def forward(self, x: torch.Tensor, context: Any, outputs: torch.Tensor | None) -> torch.Tensor:
        """(R, W, D) to (R, W, D), or to (N, D) at `outputs`."""
        x = self.mix(x, context, outputs)
        return self.output_norm(x + self.dropout(self.narrow(F.gelu(self.widen(x)))))

    def mix(self, x: torch.Tensor, context: Any, outputs: torch.Tensor | None) -> torch.Tensor:
        x, attended = at(outputs, x, self.attend(x, context))
        return self.attention_norm(x + self.dropout(self.merge(attended)))
