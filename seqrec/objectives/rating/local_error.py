"""GLOMA's loss: each block fits its ratings with its own vectors, and with one side's global ones."""

import numpy as np
import torch

from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.factor.gloma import GLOMA
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.penalty import Penalties, rows_of, squares
from seqrec.objectives.rating.squared_error import TailoredConfig, squared_errors, target_ratings

# The weights of the authors' code.
BOTH_LOCAL, ONE_LOCAL = 1.5, 0.5
USER_INSIDE_ONLY, ITEM_INSIDE_ONLY = 3.0, 0.8
COMMON_RATINGS = 0.4


class LocalErrorConfig(TailoredConfig, Penalties):
    """Its penalties are on the blocks' vectors."""

    kind = "local_error"
    models = ("gloma",)

    def build(self, model: Model, facts: Facts) -> Objective:
        assert isinstance(model, GLOMA)
        return LocalError(self, model)


class LocalError(Objective):
    def __init__(self, config: LocalErrorConfig, model: GLOMA) -> None:
        super().__init__()
        counts = model.item_ratings.sum(0).numpy()
        self.config, self.frequencies = config, counts / max(counts.sum(), 1)

    def forward(self, step: Step) -> dict[str, Term]:
        model, config, ratings = step.model, self.config, target_ratings(step)
        assert isinstance(model, GLOMA)
        user, item = model.sides(step.states, step.next_items[:, None])

        def errors(users: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
            return squared_errors(model.rate(users, items)[:, 0], ratings[:, None])  # (N, B)

        common = model.rating_levels.shares(ratings) @ self.frequencies
        both = user.inside * item.inside[:, 0]
        weight = both * upload(1 + COMMON_RATINGS * common[:, None], step.device, np.float32)
        loss = BOTH_LOCAL * weight * errors(user.local, item.local)
        user_weight = ONE_LOCAL * weight + USER_INSIDE_ONLY * (user.inside - both)
        loss += user_weight * errors(user.local, item.whole)
        item_weight = ONE_LOCAL * weight + ITEM_INSIDE_ONLY * (item.inside[:, 0] - both)
        loss += item_weight * errors(user.whole, item.local)

        (users, items), blocks = rows_of(step), both.shape[1]
        shares = np.repeat(users.shares / step.share.sizes, step.share.sizes * blocks)
        penalty = squares(user.local.flatten(0, 1), shares, config.user, config.user_bias)
        shares = np.repeat(items.shares, blocks)
        penalty += squares(item.local.flatten(0, 2), shares, config.item, config.item_bias)
        return {
            "local_error": Term(loss.sum() / blocks, step.targets),
            "local_penalty": Term(penalty / blocks, step.targets),
        }
