"""S2PNM: a user's preference is a static vector plus a mix of dictionary atoms that follows the history.

From "Modeling Dynamic User Preference via Dictionary Learning for Sequential Recommendation":

    h_t = GRU(x_1..x_t)                 g_t = Σ_{j≤t} softmax_j(h_tᵀ W h_j) h_j
    c_t = ψ(W' [h, g, h − g, h ∘ g] + b)       p_t ∝ [c_t ≠ 0]·exp(c_t)
    r̂ = μ + b_u + b_j + (u* + p_tᵀ D)·v_j

Our choices: x_t is the item's own v and bias, with its rating in the rating task; and each atom has a
bias, so that the dynamic part can move a user's level for every item, unknown ones included.
"""

from collections.abc import Iterator, Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, offsets_of, ranges
from seqrec.devices import upload
from seqrec.models.base import WHOLE_HISTORIES, Events, Exportable, Model
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.dropout import Dropout
from seqrec.models.layers.gru import RaggedGRU, with_spare_event
from seqrec.models.layers.ratings import standardised

ACTIVATIONS = {"relu": torch.relu, "tanh": torch.tanh, "sigmoid": torch.sigmoid}
POSTERIOR_CELLS = 1 << 24
"""A larger states × atoms matrix is made in parts, and made again for the gradient instead of being kept."""


class S2PNMConfig(FactorConfig):
    kind: Literal["s2pnm"] = "s2pnm"
    gru: PositiveInt = 32
    """The GRU's width."""
    atoms: PositiveInt = 64
    """The size of the dictionary."""
    activation: Literal["relu", "tanh", "sigmoid"] = "relu"
    """Of the atoms' weights, which `relu` makes sparse."""
    variant: Literal["full", "stat", "dynm"] = "full"
    """`stat` keeps only the user's static vector, and `dynm` only the mix of atoms."""
    dropout: float = Field(0.02, ge=0, lt=1)
    """On the GRU's inputs and outputs."""
    read_ratings: bool = True
    """For the rating task, whether the GRU reads each event's rating."""

    def build(self, facts: Facts) -> Model:
        return StaticS2PNM(self.dim, facts) if self.variant == "stat" else S2PNM(self, facts)


class StaticS2PNM(BiasedMF, Exportable):
    """u* alone, trained on the same batches of whole histories as the other variants."""

    window = WHOLE_HISTORIES

    def encode_one(self, events: Events) -> torch.Tensor:
        return events.user


class S2PNM(BiasedMF, Exportable):
    window = WHOLE_HISTORIES

    def __init__(self, config: S2PNMConfig, facts: Facts) -> None:
        super().__init__(config.dim, facts)
        self.config = config
        self.reads_ratings = config.read_ratings and facts.scale is not None
        self.dropout = Dropout(config.dropout)
        self.gru = RaggedGRU(config.dim + 1 + self.reads_ratings, config.gru)
        self.attention = _glorot(config.gru, config.gru)
        self.decoder = _glorot(config.atoms, 4 * config.gru)
        self.decoder_bias = nn.Parameter(torch.zeros(config.atoms))
        self.dictionary = _glorot(config.atoms, config.dim + 1)

    def encode(self, batch: Batch) -> torch.Tensor:
        static = self._static(super().encode(batch))
        parts, started = self._parts(batch)
        if len(parts) > 1 and torch.is_grad_enabled():
            dynamic = [checkpoint(self._preference, part, use_reentrant=False) for part in parts]
        else:
            dynamic = [self._preference(part) for part in parts]
        return static + torch.cat(dynamic) * torch.cat(list(started))

    def encode_one(self, events: Events) -> torch.Tensor:
        x = events.vectors
        if self.scale and self.reads_ratings:
            ratings = (events.ratings - self.scale.mean) / (self.scale.deviation or 1)
            x = torch.cat([x, ratings.nan_to_num()[:, None]], 1)
        h = self.gru.one(x)
        g = _attended((h[-1:] @ self.attention)[None, None], h[None, None], causal=False)[0, 0]
        return self._static(events.user) + self._preference(_summary(h[-1:], g)) * events.started

    def posterior(self, batch: Batch) -> Iterator[torch.Tensor]:
        """p_t after each prefix, (N, atoms), in parts. It is 0 after an empty one."""
        for summaries, started in zip(*self._parts(batch), strict=True):
            weights, any_active = self._posterior(summaries)
            yield weights * any_active * started

    def _static(self, users: torch.Tensor) -> torch.Tensor:
        return F.pad(users[:, -1:], (self.config.dim, 0)) if self.config.variant == "dynm" else users

    def _parts(self, batch: Batch) -> tuple[Sequence[torch.Tensor], Sequence[torch.Tensor]]:
        """The summaries, and (N, 1) whether each prefix has an event, cut alike."""
        rows = max(POSTERIOR_CELLS // self.config.atoms, 1)
        started = upload(batch.lengths[:, None] > 0, self.device, bool)
        return self._summaries(batch).split(rows), started.split(rows)

    def _preference(self, summaries: torch.Tensor) -> torch.Tensor:
        weights, any_active = self._posterior(summaries)
        return (weights @ self.dictionary) * any_active

    def _posterior(self, summaries: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The softmax over the atoms whose c is not 0, and (N, 1) whether there is any: if not, p is 0."""
        on_h, on_g, on_difference, on_product = self.decoder.chunk(4, 1)
        # h − g is linear in both
        folded = torch.cat([on_h + on_difference, on_g - on_difference, on_product], 1)
        c = ACTIVATIONS[self.config.activation](F.linear(summaries, folded, self.decoder_bias))
        masked = c == 0
        return c.masked_fill(masked, torch.finfo(c.dtype).min).softmax(1), ~masked.all(1, keepdim=True)

    def _summaries(self, batch: Batch) -> torch.Tensor:
        """[h, g, h ∘ g] after each prefix, (N, 3H). An empty prefix gets a row that means nothing."""
        histories = with_spare_event(batch.histories)
        h = self.dropout(self.gru(self.dropout(self._inputs(histories)), histories.lengths))
        g = causal_attention(h @ self.attention, h, histories.lengths)
        last = upload(np.maximum(batch.ends - 1, 0), self.device)
        return _summary(h.index_select(0, last), g.index_select(0, last))

    def _inputs(self, histories: Histories) -> torch.Tensor:
        vectors = self.embed(histories.items)
        if not (self.scale and self.reads_ratings):
            return vectors
        ratings = upload(standardised(histories, self.scale)[:, None], self.device, np.float32)
        return torch.cat([vectors, ratings], 1)


def causal_attention(queries: torch.Tensor, values: torch.Tensor, lengths: np.ndarray) -> torch.Tensor:
    """Attention within histories laid end to end, (T, H), in memory that grows with T and not its square.

    Histories within a factor of two in length are padded to one batch; no real event looks at the padding.
    """
    size = values.shape[1]
    # CUDA's fused kernels need a multiple of 8.
    queries, values = (F.pad(part, (0, -size % 8)) for part in (queries, values))
    starts, classes = offsets_of(lengths)[:-1], np.frexp(lengths)[1]
    places, outputs, cells = np.empty(len(values), np.int64), [], 0
    for rows in (np.flatnonzero(classes == number) for number in np.unique(classes[lengths > 0])):
        width = lengths[rows].max()
        events = upload(
            starts[rows, None] + np.minimum(np.arange(width), lengths[rows, None] - 1), values.device
        )
        q, v = (F.embedding(events, part)[:, None] for part in (queries, values))  # (B, 1, W, H)
        outputs.append(_attended(q, v, causal=True).flatten(0, 2))
        places[ranges(starts[rows], lengths[rows])] = ranges(
            cells + width * np.arange(len(rows)), lengths[rows]
        )
        cells += len(outputs[-1])
    return torch.cat(outputs).index_select(0, upload(places, values.device))[:, :size]


def _attended(queries: torch.Tensor, values: torch.Tensor, causal: bool) -> torch.Tensor:
    return F.scaled_dot_product_attention(queries, values, values, is_causal=causal, scale=1.0)


def _summary(h: torch.Tensor, g: torch.Tensor) -> torch.Tensor:
    return torch.cat([h, g, h * g], 1)


def _glorot(rows: int, columns: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(rows, columns)))
