"""A yardstick: a user's own items, by how often and how lately they were in a basket.

s_j = Σ decay^age over the baskets that hold j, divided by `popularity`  +  recent(j) / the highest

recent(j) is the item's users, as `recentpopular` counts them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model, Training
from seqrec.models.counting.profiles import Favouring, ProfileConfig, Read
from seqrec.models.counting.recent_popular import RecentPopular

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class OwnItemsConfig(ProfileConfig):
    tried = {  # noqa: RUF012
        "decay": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99),
        "popularity": (0.001, 0.03, 0.3, 1.0, 3.0),
        "others": (0.0, 0.1, 0.3, 1.0, 3.0),
    }
    unfitted = tuple(tried)
    for_types = ("others",)

    kind: Literal["ownitems"] = "ownitems"
    popularity: float = Field(0.3, ge=1e-6)
    """What being the most popular item of late is worth, where being in the last basket is worth 1."""
    others: float = Field(0.3, ge=0, le=1000)
    """The weight of an event that is no target, such as a view."""

    def build(self, facts: Facts) -> Model:
        return OwnItems(self, facts)


class OwnItems(Favouring):
    def __init__(self, config: OwnItemsConfig, facts: Facts) -> None:
        super().__init__(config.history, facts, backoff=1)
        self.config, self.facts = config, facts

    def prime(self, training: Training) -> None:
        recent = RecentPopular(None, self.facts)
        recent.prime(training)
        self.items.weight.copy_((recent.items.weight - recent.items.weight.max()).exp())

    def weigh(self, batch: Batch) -> csr_array:
        config = self.config
        read = Read.of(batch, config.horizon)
        worth = np.where(batch.histories.is_target, 1, config.others)[read.events] / config.popularity
        return read.summed(worth * read.first_in_basket() * config.decay**read.ages, len(self.items))
