"""GRU4Rec (Hidasi and colleagues, 2016), in RecBole's form: a GRU, a linear map, and tied item vectors."""

from typing import Literal

import torch
from pydantic import Field, PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Events, Exportable, Model, Table
from seqrec.models.config import ModelConfig
from seqrec.models.layers.attention import normal
from seqrec.models.layers.dropout import Dropout
from seqrec.models.layers.gru import RaggedGRU, with_spare_event


class GRU4RecConfig(ModelConfig):
    kind: Literal["gru4rec"] = "gru4rec"
    dim: PositiveInt = 64
    """The width of states and item vectors."""
    gru: PositiveInt = 128
    """The GRU's width."""
    max_len: PositiveInt = 50
    """The window: the most events read at once."""
    dropout: float = Field(0.3, ge=0, lt=1)
    """The share of activations that training drops."""

    def build(self, facts: Facts) -> Model:
        return GRU4Rec(self, facts)


class GRU4Rec(Exportable):
    def __init__(self, config: GRU4RecConfig, facts: Facts) -> None:
        super().__init__()
        self.window = config.max_len
        self.items = Table(normal(len(facts.counts), config.dim))
        self.dropout = Dropout(config.dropout)
        self.gru = RaggedGRU(config.dim, config.gru)
        self.output = torch.nn.Linear(config.gru, config.dim)

    def encode(self, batch: Batch) -> torch.Tensor:
        histories = with_spare_event(batch.histories)
        hidden = self.gru(self.dropout(self.embed(histories.items)), histories.lengths)
        return self.output(self.dropout(hidden.index_select(0, upload(batch.ends - 1, self.device))))

    def encode_one(self, events: Events) -> torch.Tensor:
        return self.output(self.gru.one(events.vectors)[-1:])
