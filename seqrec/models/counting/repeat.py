"""A yardstick: a history's own last targets, the latest first."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.models.base import Model
from seqrec.models.counting.config import CountingConfig
from seqrec.models.counting.profiles import WIDTH, Favouring, Read

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class RepeatConfig(CountingConfig):
    dot_product = False

    kind: Literal["repeat"] = "repeat"
    recent: int = Field(50, ge=1, le=1000)
    """The number of latest baskets of targets that are read."""

    def build(self, facts: Facts) -> Model:
        return Repeat(self.recent, facts)


class Repeat(Favouring):
    def __init__(self, recent: int, facts: Facts) -> None:
        super().__init__(max(recent, WIDTH), facts, backoff=0.5)
        self.recent = recent

    def weigh(self, batch: Batch) -> csr_array:
        histories = batch.histories
        wanted = replace(histories, items=np.where(histories.is_target, histories.items, UNKNOWN))
        read = Read.of(replace(batch, histories=wanted).known(), self.recent)
        return read.summed((self.recent - read.ages) * read.latest(), len(self.items))
