"""The yardstick: every history gets the items with the most training events."""

from typing import Literal

import torch

from seqrec.data.batch import Batch
from seqrec.models.base import ItemTable, Model
from seqrec.settings import Settings


class PopularConfig(Settings):
    kind: Literal["popular"] = "popular"

    def build(self, counts: torch.Tensor) -> Model:
        return Popular(counts)


class Popular(Model):
    window = 1

    def __init__(self, counts: torch.Tensor) -> None:
        super().__init__()
        self.items = ItemTable(counts.float()[:, None], trainable=False)

    def encode(self, batch: Batch) -> torch.Tensor:
        return self.items.weight.new_ones(len(batch.outputs), 1)
