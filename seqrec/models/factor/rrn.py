"""RRN (Wu and colleagues, 2017): BiasedMF plus states of the user and of the item that move with time.

    r̂ = μ + b_u + b_j + p_u·q_j + ũ_t·m̃_t

Time is cut into steps. One recurrent network reads a user's ratings of each step, another an item's, and a
rating is predicted from earlier steps only. Ours are GRUs where the paper has LSTMs, and each state has a
bias. Outside training an item has the state after its last training step.
"""

from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts, RatingScale
from seqrec.data.histories import UNKNOWN, Histories, pair_keys, ranges
from seqrec.data.windows import Windows
from seqrec.devices import upload
from seqrec.models.base import WHOLE_HISTORIES, Model, Table, Training, look_up, with_one
from seqrec.models.factor.biased_mf import Rows
from seqrec.models.factor.columns import ColumnModel
from seqrec.models.factor.span import Span, TimedRatingConfig
from seqrec.models.layers.attention import linear, normal
from seqrec.models.layers.gru import RaggedGRU, with_spare_event
from seqrec.models.layers.ratings import standardised


class RRNConfig(TimedRatingConfig):
    tables = ("item_inputs", "user_inputs")
    reads_item_ratings = True

    kind: Literal["rrn"] = "rrn"
    gru: PositiveInt = 16
    """The width of both GRUs."""
    dynamic: PositiveInt = 8
    """The width of ũ and m̃."""
    steps: PositiveInt = Field(32, le=100_000)
    """The number of time steps in the span of the training part."""

    def build(self, facts: Facts) -> Model:
        return RRN(self, facts)


class Timeline(nn.Module):
    """Reads histories a step at a time. It skips steps without events, and sees the clock instead."""

    def __init__(self, config: RRNConfig, scale: RatingScale) -> None:
        super().__init__()
        self.steps, self.scale = config.steps, scale
        self.gru = RaggedGRU(2 * config.gru + 4, config.gru)
        self.output = linear(config.gru, config.dynamic + 1)

    def forward(self, batch: Batch, inputs: Table, span: Span) -> torch.Tensor:
        """(N, dynamic + 1): the state after those events of each prefix that precede its query's step."""
        if batch.query_times is not None:
            keys = pair_keys(batch.histories.owners, self.steps_of(batch.histories, span))
            before = np.searchsorted(keys, pair_keys(batch.owners, span.steps(batch.query_times, self.steps)))
            read = np.minimum(batch.lengths, before - batch.histories.starts[batch.owners])
            batch = Batch(batch.histories, batch.owners, read)
        histories = with_spare_event(batch.histories)
        steps, opening = self.steps_of(histories, span), ranges(0, histories.lengths) == 0
        begins = opening | (steps != np.roll(steps, 1))  # of the events of one history and step
        groups, firsts = begins.cumsum() - 1, np.flatnonzero(begins)
        if not np.append(begins, True)[batch.ends].all():  # a prefix must not see the rest of its last step
            keys = pair_keys(batch.owners, batch.lengths)
            _, distinct, copies = np.unique(keys, return_index=True, return_inverse=True)
            return look_up(self(Batch.whole(batch.take(distinct).prefixes()), inputs, span), copies)

        vectors = inputs(histories.items)
        ratings, roots = upload(
            np.stack([standardised(histories, self.scale), np.sqrt(np.bincount(groups))[groups]])[..., None],
            vectors.device,
            np.float32,
        )
        rated = torch.cat([vectors, with_one(vectors) * ratings], 1) / roots
        sums = rated.new_zeros(len(firsts), rated.shape[1]).index_add(0, upload(groups, rated.device), rated)
        now, new = np.clip(steps[firsts] / self.steps, 0, 1), opening[firsts]
        clock = upload(np.stack([new, now, np.where(new, now, np.roll(now, 1))], 1), sums.device, np.float32)
        hidden = self.gru(torch.cat([sums, clock], 1), np.bincount(new.cumsum() - 1))
        return look_up(self.output(hidden), np.where(batch.lengths > 0, groups[batch.ends - 1], UNKNOWN))

    def steps_of(self, histories: Histories, span: Span) -> np.ndarray:
        """Events without times are one step, at the end of the training part."""
        if histories.timestamps is None:
            return np.full(len(histories.items), self.steps)
        return span.steps(histories.timestamps, self.steps)


class RRN(ColumnModel):
    """A state is [p_u, ũ, their biases' sum], and an item's vector [q_j, m̃, their biases' sum]."""

    window = WHOLE_HISTORIES
    reads_query_time = True

    def __init__(self, config: RRNConfig, facts: Facts) -> None:
        super().__init__(config.dim, config.dynamic + 1, facts)
        assert facts.scale is not None
        self.config, self.span = config, Span()
        self.item_inputs = Table(normal(len(facts.counts), config.gru), sparse=True)
        self.user_inputs = Table(normal(facts.users, config.gru), sparse=True)
        self.user_timeline, self.item_timeline = Timeline(config, facts.scale), Timeline(config, facts.scale)

    def prime(self, training: Training) -> None:
        self.span.measure(training)
        super().prime(training)

    def user_states(self, batch: Batch) -> torch.Tensor:
        return self.user_timeline(batch, self.item_inputs, self.span)

    def item_states(self, columns: Batch) -> torch.Tensor:
        return self.item_timeline(columns, self.user_inputs, self.span)

    def encode(self, batch: Batch) -> torch.Tensor:
        return joined(super().encode(batch), self.user_states(batch))

    def summary(self, columns: Histories) -> torch.Tensor:
        return self.item_states(Batch.whole(columns))

    def vectors(self, items: np.ndarray | slice) -> torch.Tensor:
        return joined(self.items(items), self.summaries(items))

    def touched(self, users: Rows, items: Rows, targets: Windows) -> dict[str, Rows]:
        return {"item_inputs": items, "user_inputs": users}


def joined(stationary: torch.Tensor, dynamic: torch.Tensor) -> torch.Tensor:
    return torch.cat([stationary[..., :-1], dynamic[..., :-1], stationary[..., -1:] + dynamic[..., -1:]], -1)
