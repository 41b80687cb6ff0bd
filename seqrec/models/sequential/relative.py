"""The network of `best`: the causal Transformer, with three additions.

Attention has a learned bias for the distance between two events. An item is read as its own vector plus a
learned correction, which lets it call for other items than itself. And an item's score includes its
popularity, which the network then need not learn, and outside training its trend. Scores stay dot products,
and nothing marks the items of a history.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch import nn
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.models.base import Model, Table, Training, look_up
from seqrec.models.counting.audience import Clock
from seqrec.models.counting.popular import PRIOR_UNIT, log_popularity
from seqrec.models.counting.trend import log_trends
from seqrec.models.layers.attention import picked
from seqrec.models.layers.grid import Cells
from seqrec.models.sequential.transformer import Block, BlocksConfig, Transformer


class RelativeConfig(BlocksConfig):
    kind: Literal["relative"] = "relative"
    correction: NonNegativeFloat = 0.5
    """The scale of what is added to an item's vector where it is read."""
    popularity: NonNegativeFloat = 0.85
    """The weight of the log of an item's number of users in its score."""
    trend: NonNegativeFloat = 0.5
    """The weight of an item's trend in its score."""
    clock: Clock = "position"
    """Whether the trend's recent events are the log's last in time, or each user's last."""

    def build(self, facts: Facts) -> Model:
        return Relative(self, facts)


class Relative(Transformer):
    priors: torch.Tensor
    """(items, 2): what is added to each item's score in training, and outside it."""

    def __init__(self, config: RelativeConfig, facts: Facts) -> None:
        super().__init__(config, facts, lambda: Block(config))
        self.config, self.audience = config, facts.audience
        self.corrections = Table(torch.zeros_like(self.items.weight))
        self.register_buffer("priors", torch.zeros(len(self.items), 2))
        # Flat, so that they are not decayed. The heads begin with a rising preference for the latest events.
        slopes = torch.linspace(0, 1, config.heads)[:, None]
        self.by_distance = nn.Parameter(-(slopes * torch.arange(config.max_len).log1p()).flatten())

    def prime(self, training: Training) -> None:
        config = self.config
        usual = config.popularity * log_popularity(self.audience)
        now = usual + config.trend * log_trends(training, self.audience, config.clock)
        self.priors.copy_(torch.from_numpy(np.stack([usual, now], 1) / PRIOR_UNIT))

    def embed(self, items: np.ndarray | slice) -> torch.Tensor:
        return torch.add(self.items(items), self.corrections(items), alpha=self.config.correction)

    def context(self, cells: Cells) -> torch.Tensor:
        """(R, H, W, W)"""
        heads = torch.arange(self.config.heads, device=cells.positions.device)[:, None, None]
        return cells.mask() + picked(self.by_distance, heads * self.window + cells.distances)

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        """The prior takes the place of the last column, as products of an odd width are slower."""
        return F.pad(states[..., :-1], (0, 1), value=PRIOR_UNIT)

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        column = self.priors[:, :1] if self.training else self.priors[:, 1:]
        priors = column[items] if isinstance(items, slice) else look_up(column, items)
        return torch.cat([self.items(items)[..., :-1], priors], -1)
