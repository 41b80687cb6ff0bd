"""A yardstick: a history's own last items, the latest first."""

from typing import Literal

import numpy as np
from pydantic import Field

from seqrec.data.facts import Facts
from seqrec.data.histories import pair_keys
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.models.counting.last_items import Entries, LastItems


class RepeatConfig(ModelConfig):
    learns = False
    seeded = False
    sequential = False
    dot_product = False

    kind: Literal["repeat"] = "repeat"
    recent: int = Field(50, ge=1, le=1000)
    """The number of latest events that are read."""

    def build(self, facts: Facts) -> Model:
        return Repeat(self.recent, facts, backoff=0.5)


class Repeat(LastItems):
    def follow(self, rows: np.ndarray, ages: np.ndarray, items: np.ndarray) -> Entries:
        _, latest = np.unique(pair_keys(rows, items), return_index=True)
        return self.recent - ages[latest], (rows[latest], items[latest])
