"""AutoRec's loss: the squared error on the ratings that an item's column holds, with L2."""

import numpy as np

from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.factor.autorec import AutoRec
from seqrec.models.layers.ratings import ratings_in
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.penalty import Penalties, squares
from seqrec.objectives.rating.squared_error import TailoredConfig, squared_errors


class ReconstructionConfig(TailoredConfig, Penalties):
    """The penalty `user` is on the decoder W, and `item` on the encoder V, which makes the items' vectors."""

    kind = "reconstruction"
    models = ("autorec",)

    def build(self, model: Model, facts: Facts) -> Objective:
        assert isinstance(model, AutoRec)
        return Reconstruction(self, np.bincount(model.columns.whole.items))


class Reconstruction(Objective):
    """A step takes whole columns in place of its targets, so an epoch encodes each item once."""

    def __init__(self, config: ReconstructionConfig, user_events: np.ndarray) -> None:
        super().__init__()
        self.config, self.user_events = config, user_events

    def forward(self, step: Step) -> dict[str, Term]:
        model, config = step.model, self.config
        assert isinstance(model, AutoRec)
        columns = model.columns.due(step.share)
        users, shares = model.users(columns.items), 1 / self.user_events[columns.items]
        errors = squared_errors(model.score_pairs(users, columns.users[columns.owners]), ratings_in(columns))
        penalty = squares(users, shares, config.user, config.user_bias)
        penalty += squares(model.encoder(columns.items), shares, config.item, config.item)
        penalty += config.item_bias * model.items(columns.users).square().sum()
        return {"squared_error": Term(errors.sum(), step.targets), "penalty": Term(penalty, step.targets)}
