"""BERT4Rec (Sun and colleagues, 2019): a Transformer that looks both ways and fills in masked items.

The mask is the zero vector of `UNKNOWN`. A prefix's state is that of a mask put after it.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.models.base import Events, Model, Table, with_one
from seqrec.models.layers.attention import linear
from seqrec.models.layers.grid import Cells
from seqrec.models.sequential.transformer import Block, BlocksConfig, Transformer


class BidirectionalConfig(BlocksConfig):
    """With the causal Transformer's weights and no others, so it can pretrain that."""

    starts_popular = True

    kind: Literal["bidirectional"] = "bidirectional"
    max_len: int = Field(50, ge=2)

    def build(self, facts: Facts) -> Model:
        return Bidirectional(self, facts)


class BERT4RecConfig(BidirectionalConfig):
    starts_popular = False
    """Its biases do."""

    kind: Literal["bert4rec"] = "bert4rec"  # type: ignore[assignment]

    def build(self, facts: Facts) -> Model:
        return BERT4Rec(self, facts)


class Bidirectional(Transformer):
    one_pass = False

    def __init__(self, config: BlocksConfig, facts: Facts) -> None:
        super().__init__(config, facts, lambda: Block(config))
        self.window -= 1  # room for the mask

    def encode(self, batch: Batch) -> torch.Tensor:
        prefixes = batch.prefixes()
        items = np.insert(prefixes.items, prefixes.offsets[1:], UNKNOWN)
        return self.read(
            Batch.whole(Histories(items, prefixes.offsets + np.arange(len(batch) + 1), prefixes.users))
        )

    def read(self, batch: Batch) -> torch.Tensor:
        """The state at each prefix's last event, in the light of its whole history."""
        return super().encode(batch)

    def encode_one(self, events: Events) -> torch.Tensor:
        vectors, times = F.pad(events.vectors, (0, 0, 0, 1)), F.pad(events.times, (0, 1))
        return super().encode_one(events._replace(vectors=vectors, times=times))

    def context(self, cells: Cells) -> torch.Tensor:
        return cells.mask(causal=False)


class BERT4Rec(Bidirectional):
    from_end = True

    def __init__(self, config: BlocksConfig, facts: Facts) -> None:
        super().__init__(config, facts)
        self.head = nn.Sequential(linear(config.dim, config.dim), nn.GELU(), nn.LayerNorm(config.dim))
        # Started at zero, popularity would be learned by the item vectors, and drown all else in them.
        popularity = np.log(np.maximum(facts.audience, 1) / facts.audience.mean())
        self.biases = Table(torch.tensor(popularity).float()[:, None])

    def states(self, vectors: torch.Tensor, cells: Cells) -> torch.Tensor:
        return self.head(super().states(vectors, cells))

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return with_one(states)

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return torch.cat([self.items(items), self.biases(items)], -1)
