"""LRD (Yang and colleagues, 2024), on KDA: a candidate attends to the history once for each relation.

    a_ir = softmax_i(e_i·((w_r + v_jr) ∘ e_j))        c_r = Σ_i a_ir f_r(δ_i) e_i
    s_j = (p_u + mean_r c_r)·e_j + b_j

e_i is a recent item's vector, normalised; v_jr is candidate j's value of an attribute; and f_r is a learned
decay with the time elapsed. The relations are "none", one for each field of the attributes, and some latent
ones, which `objectives.relations` shapes.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from torch import nn
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import SECOND, UNKNOWN
from seqrec.devices import upload
from seqrec.models.base import RECENT_WINDOWS, Model, PairModel, Table
from seqrec.models.config import HeadsConfig, TimedConfig
from seqrec.models.layers.attention import Attention, linear, normal
from seqrec.models.layers.dropout import Dropout
from seqrec.models.layers.products import matches
from seqrec.registry import Need

PERIOD = 64
"""Of the Fourier series that f_r is, in log2 minutes."""
MAX_FIELDS = 8


class LRDConfig(HeadsConfig, TimedConfig):
    dot_product = False
    own_text = True

    kind: Literal["lrd"] = "lrd"
    text: str = "auto"
    recent: PositiveInt = 20
    """The number of latest items that are read."""
    latent: PositiveInt = 5
    """The number of latent relations."""
    user_weight: NonNegativeFloat = 1.0
    """Scales the user's vector p_u."""
    layers: NonNegativeInt = 0
    """Rounds of attention among the c_r. Each is paid for every pair.

    With none, their mean is normalised, as the rounds would leave it, and a linear map stands in.
    """
    heads: PositiveInt = 4
    dropout: float = Field(0.0, ge=0, lt=1)
    """The share of activations that training drops."""

    @property
    def needs(self) -> set[Need]:
        return super().needs | {"attributes"}

    def build(self, facts: Facts) -> Model:
        return LRD(self, facts)


class LRD(PairModel):
    """A state is p_u, then for each recent item, newest first: e_i, f_r(δ_i), and whether there is one."""

    users: Table

    def __init__(self, config: LRDConfig, facts: Facts) -> None:
        super().__init__()
        self.config, self.window = config, RECENT_WINDOWS * config.recent
        self.reads_query_time = config.times == "query"
        self.item_values = _first_values(facts.features["attributes"], facts.features["fields"])
        relations = 1 + self.item_values.shape[1] + config.latent
        self.items, self.biases = (
            Table(normal(len(facts.counts), config.dim)),
            Table(torch.zeros(len(facts.counts), 1)),
        )
        self.users = Table(torch.zeros(facts.users, config.dim), sparse=True)
        self.relations = nn.Parameter(normal(relations, config.dim))
        self.values = Table(normal(len(facts.features["fields"]), config.dim))
        self.decay = linear(PERIOD + 2, relations, bias=False)
        self.norm = nn.LayerNorm(config.dim)
        self.dropout = Dropout(config.dropout)
        self.mixer = Mixer(config) if config.layers else linear(config.dim, config.dim, bias=False)

    def encode(self, batch: Batch) -> torch.Tensor:
        items, events = (
            batch.recent(self.config.recent)[:, ::-1],
            batch.recent_events(self.config.recent)[:, ::-1],
        )
        times = np.append(self.config.event_times(batch.histories), 0)[events]
        minutes = (self.config.query_times(batch)[:, None] - times) / (60 * SECOND)
        delta = upload(np.log2(np.maximum(minutes, 1))[..., None], self.device, np.float32)
        angles = delta * (2 * torch.pi / PERIOD) * torch.arange(PERIOD // 2 + 1, device=self.device)
        decay = (0.5 + self.decay(torch.cat([angles.cos(), angles.sin()], 2)) / (PERIOD + 2)).clamp(0, 1)
        present = upload(items[..., None] != UNKNOWN, self.device, np.float32)
        slots = torch.cat([self.dropout(self.norm(self.items(items))), decay * present, present], 2)
        user = self.config.user_weight * self.users(batch.histories.users[batch.owners])
        return torch.cat([user, slots.flatten(1)], 1)

    def keys(self, items: np.ndarray) -> torch.Tensor:
        """(..., R, D): (w_r + v_jr) ∘ e_j."""
        values = F.pad(self.values(self.item_values[items]), (0, 0, 1, self.config.latent))
        return (self.relations + values) * self.items(items)[..., None, :]

    def slots(self, states: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """p_u (N, D); and e_i (N, H, D), f_r (N, H, R) and presence (N, H, 1) of the recent items."""
        sizes = [self.config.dim, len(self.relations), 1]
        user, slots = states.tensor_split([self.config.dim], 1)
        return user, *slots.unflatten(1, (slots.shape[1] // sum(sizes), sum(sizes))).split(sizes, 2)

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        user, history, decay, present = self.slots(states)
        history, candidates, keys = history.contiguous(), self.items(items), self.keys(items).transpose(1, 2)
        logits = matches(history, keys.flatten(1, 2)).unflatten(2, keys.shape[1:3])  # (N, H, R, K)
        weights = logits.add_((present[..., None] - 1) * 1e4).softmax(1)
        if not self.config.layers:  # neither the length of c nor (c + cW)·e_j needs c to be formed
            turned = candidates + self.mixer(candidates)
            shares = (weights * decay[..., None]).mean(2)  # (N, H, K)
            squares = (shares * (history @ history.mT @ shares)).sum(1) / self.config.dim
            dynamic = (shares * matches(history, turned)).sum(1) * (squares + 1e-5).rsqrt()
        else:
            contexts = torch.einsum("nhrk,nhd->nkrd", weights * decay[..., None], history)
            dynamic = (self.mixer(contexts.flatten(0, 1)).unflatten(0, contexts.shape[:2]) * candidates).sum(
                2
            )
        return dynamic + matches(user[:, None], candidates)[:, 0] + self.biases(items)[..., 0]

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        """States of equal length together, without their empty slots."""
        lengths = self.slots(states)[3].sum((1, 2)).long().clamp(min=1)
        slot = (states.shape[1] - self.config.dim) // self.config.recent
        for length in lengths.unique().tolist():
            rows = (lengths == length).nonzero()[:, 0]
            scores = out.new_empty(len(out), len(rows))
            super().score(states[rows, : self.config.dim + length * slot], items, scores)
            out[:, rows] = scores


class Mixer(Attention):
    """Attention among the relations, several times with the same weights, and then their mean."""

    def __init__(self, config: LRDConfig) -> None:
        super().__init__(config.dim, config.heads, config.dropout)
        self.layers = config.layers
        self.output, self.norm = linear(config.dim, config.dim), nn.LayerNorm(config.dim)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        for _ in range(self.layers):
            x = self.norm(x + self.dropout(self.output(self.merge(self.attend(x, x.new_zeros(1, 1))).relu())))
        return x.mean(1)


def _first_values(attributes: np.ndarray, fields: np.ndarray) -> np.ndarray:
    """(C, F): each item's rarest attribute of each of the most used fields, or `UNKNOWN`."""
    of_field = np.append(fields, UNKNOWN)[attributes]
    count = min(fields.max() + 1, MAX_FIELDS)
    return np.stack([np.where(of_field == field, attributes, UNKNOWN).max(1) for field in range(count)], 1)
