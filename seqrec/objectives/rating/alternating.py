"""RRN's loss: each network learns while the other's states are held as they were when the epoch began.

A step trains the users' network and the stationary factors on its targets, and the items' network on the
columns that are due, so an epoch passes each rating once through each network.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import torch
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, pair_keys
from seqrec.models.base import Model, look_up
from seqrec.models.factor.columns import pieces
from seqrec.models.factor.rrn import RRN, joined
from seqrec.models.layers.ratings import ratings_in
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.squared_error import TailoredConfig, squared_errors, target_ratings


class AlternatingConfig(TailoredConfig):
    kind = "alternating"
    models = ("rrn",)

    def build(self, model: Model, facts: Facts) -> Objective:
        assert isinstance(model, RRN)
        return Alternating(model)


class Held(nn.Module):
    """The state of each user, or each item, before each time step in which it has an event."""

    states: torch.Tensor

    def __init__(self, histories: Histories, model: RRN) -> None:
        super().__init__()
        self.histories, self.steps = histories, partial(model.span.steps, count=model.config.steps)
        keys = self._keys(histories.users[histories.owners], histories.times)
        self.keys, self.firsts = np.unique(keys, return_index=True)
        self.register_buffer("states", torch.zeros(len(self.keys) + 1, model.config.dynamic + 1))

    def refresh(self, encode: Callable[[Batch], torch.Tensor]) -> None:
        owners = self.histories.owners[self.firsts]
        lengths = self.firsts - self.histories.starts[owners]
        for piece in pieces(self.histories):
            rows = slice(*np.searchsorted(owners, [piece.start, piece.stop]))
            self.states[rows] = encode(
                Batch(self.histories.take(piece), owners[rows] - piece.start, lengths[rows])
            )

    def forward(self, owners: np.ndarray, times: np.ndarray) -> torch.Tensor:
        """For training events."""
        return look_up(self.states, np.searchsorted(self.keys, self._keys(owners, times)))

    def _keys(self, owners: np.ndarray, times: np.ndarray) -> np.ndarray:
        return pair_keys(owners, self.steps(times))


class Alternating(Objective):
    def __init__(self, model: RRN) -> None:
        super().__init__()
        self.users, self.items = Held(model.columns.by_user(), model), Held(model.columns.whole, model)

    def begin_epoch(self, steps: Iterator[Step]) -> None:
        model = next(steps).model
        assert isinstance(model, RRN)
        self.users.refresh(model.user_states)
        self.items.refresh(model.item_states)

    def forward(self, step: Step) -> dict[str, Term]:
        model, share, items = step.model, step.share, step.next_items
        assert isinstance(model, RRN)

        def errors(states: torch.Tensor, vectors: torch.Tensor, ratings: np.ndarray) -> Term:
            predicted = (model.queries(states) * vectors).sum(1) + model.levels(states)
            return Term(squared_errors(predicted, ratings).sum(), step.targets)

        held_items = joined(model.items(items), self.items(items, share.histories.times[share.events]))
        columns = model.columns.due(share)
        with torch.no_grad():
            held_users = joined(model.users(columns.items), self.users(columns.items, columns.times))
            stationary = model.items(columns.users[columns.owners])
        moving = model.item_states(Batch.runs(columns, 0, columns.lengths).timed())
        return {
            "user_side": errors(step.states, held_items, target_ratings(step)),
            "item_side": errors(held_users, joined(stationary, moving), ratings_in(columns)),
        }
