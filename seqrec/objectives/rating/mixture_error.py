"""MRMA's loss: each member's squared error times its weight, and a Laplace prior that keeps those alike."""

import numpy as np
from pydantic import NonNegativeFloat

from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.factor.mrma import MRMA
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.penalty import rows_of
from seqrec.objectives.rating.squared_error import TailoredConfig, squared_errors, target_ratings


class MixtureErrorConfig(TailoredConfig):
    kind = "mixture_error"
    models = ("mrma",)

    prior: NonNegativeFloat = 0.3
    """L1 on log alpha and log beta, set against the error summed over an epoch."""

    def build(self, model: Model, facts: Facts) -> Objective:
        return MixtureError(self.prior)


class MixtureError(Objective):
    def __init__(self, prior: float) -> None:
        super().__init__()
        self.prior = prior

    def forward(self, step: Step) -> dict[str, Term]:
        model = step.model
        assert isinstance(model, MRMA)
        predicted, weights = model.members(step.states, step.next_items[:, None])
        errors = weights * squared_errors(predicted, target_ratings(step)[:, None, None])
        user, item = (
            (upload(rows.shares[:, None], step.device, np.float32) * table(rows.indices).abs()).sum()
            for table, rows in zip((model.user_weights, model.item_weights), rows_of(step), strict=True)
        )
        return {
            "mixture_error": Term(errors.sum(), step.targets),
            "prior": Term(user + item, step.targets, self.prior),
        }
