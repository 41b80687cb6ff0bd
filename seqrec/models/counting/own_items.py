"""A yardstick: a user's own items, by how often and how lately they were in a basket.

s_j = Σ decay^age over the baskets that hold j  +  popularity · users(j) / the most users of an item
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.counting.profiles import Favouring, ProfileConfig, Read

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class OwnItemsConfig(ProfileConfig):
    tried = {  # noqa: RUF012
        "decay": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99),
        "popularity": (0.001, 0.03, 0.3, 1.0, 3.0),
        "others": (0.0, 0.1, 0.3, 1.0, 3.0),
    }
    for_types = ("others",)

    kind: Literal["ownitems"] = "ownitems"
    popularity: float = Field(0.3, gt=0)
    """What the most popular item gets for being so, where an item of the last basket gets 1."""
    others: float = Field(0.3, ge=0)
    """The weight of an event that is no target, such as a view."""

    def build(self, facts: Facts) -> Model:
        return OwnItems(self, facts)


class OwnItems(Favouring):
    def __init__(self, config: OwnItemsConfig, facts: Facts) -> None:
        super().__init__(config.history, facts, config.popularity)
        self.config = config

    def weigh(self, batch: Batch) -> csr_array:
        read = Read.of(batch, self.config.horizon)
        worth = np.where(batch.histories.is_target, 1, self.config.others)[read.events]
        return read.summed(worth * read.first_in_basket() * self.config.decay**read.ages, len(self.items))
