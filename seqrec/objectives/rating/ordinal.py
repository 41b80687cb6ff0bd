"""CF-NADE's loss: a random part of each history predicts the levels of its other ratings."""

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.factor.cfnade import CFNADE
from seqrec.models.layers.ratings import ratings_in
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.penalty import rows_of, squares
from seqrec.objectives.rating.squared_error import TailoredConfig


class OrdinalConfig(TailoredConfig):
    kind = "ordinal"
    models = ("cfnade",)

    share: float = Field(1.0, ge=0, le=1)
    """The ordinal cost's share of the loss. The rest is the plain cross-entropy."""
    weights: NonNegativeFloat = 0.0
    """L2 on the items' own W and V, set against the cost summed over an epoch."""
    biases: NonNegativeFloat = 0.0
    """L2 on the items' own biases."""

    def build(self, model: Model, facts: Facts) -> Objective:
        return Ordinal(self)


class Ordinal(Objective):
    def __init__(self, config: OrdinalConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, step: Step) -> dict[str, Term]:
        model, config, rng = step.model, self.config, step.random("split")
        assert isinstance(model, CFNADE)
        whole = step.batch.histories.take(step.batch.owners)
        order = np.argsort(whole.owners + rng.random(len(whole.items)))
        given = rng.integers(whole.lengths)[step.windows]
        shuffled = whole.select(order, whole.offsets, whole.users).take(step.windows)
        asked = shuffled.cut(slice(None), given, shuffled.lengths - given)

        states = model.encode(Batch.whole(shuffled.head(given))).index_select(0, step.tensor(asked.owners))
        logits, ratings = model.logits(states, asked.items[:, None])[..., 0], ratings_in(asked)
        weights = (step.share.sizes / asked.lengths)[asked.owners] * ~np.isnan(ratings)
        wanted = upload(model.rating_levels.shares(ratings).T * weights, step.device, np.float32)
        cost = (wanted * torch.lerp(-logits.log_softmax(0), ordinal_costs(logits), config.share)).sum()

        items = rows_of(step)[1].merged()
        tables = {model.inputs: config.weights, model.outputs: config.weights, model.items: config.biases}
        penalties = [squares(table(items.indices), items.shares, by, by) for table, by in tables.items()]
        return {
            "ordinal": Term(cost, step.targets),
            "penalty": Term(torch.stack(penalties).sum(), step.targets),
        }


def ordinal_costs(logits: torch.Tensor) -> torch.Tensor:
    """(levels, N): were each level the true one, the cost of ranking the levels outwards from it."""

    def downwards(scores: torch.Tensor) -> torch.Tensor:
        return (scores.logcumsumexp(0) - scores).cumsum(0)

    return downwards(logits) + downwards(logits.flip(0)).flip(0)
