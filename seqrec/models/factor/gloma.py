"""GLOMA (Chen and colleagues, 2017): local factor models, each tied to a frozen global one.

A block is a random subset of the users and of the items, as in the authors' example. It predicts with the
means of its own vectors and the global ones. The blocks that hold a pair are averaged with the weights
1 + 0.6·f_u(r̂) + 0.7·f_j(r̂), where f is the share of the user's or item's ratings at that level. Where there
is none, the global model answers.
"""

from typing import Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model, PairModel, Table, Training, look_up, with_one
from seqrec.models.factor.biased_mf import BiasedMF, FactorConfig
from seqrec.models.layers.products import products
from seqrec.models.layers.ratings import Levels, ratings_in

USER_SAY, ITEM_SAY = 0.6, 0.7


class GLOMAConfig(FactorConfig):
    tasks = ("rating",)
    dot_product = False

    kind: Literal["gloma"] = "gloma"
    blocks: PositiveInt = 8
    """The number of local models, each on a random block of users and items."""
    coverage: float = Field(0.8, gt=0, le=1)
    """The share of the users, and of the items, in each block."""

    def build(self, facts: Facts) -> Model:
        return GLOMA(self, facts)


class Side(NamedTuple):
    """All that the model has of some users, or of some items."""

    whole: torch.Tensor  # (..., 1, D + 1) the global vector
    local: torch.Tensor  # (..., B, D + 1)
    inside: torch.Tensor  # (..., B)
    frequencies: torch.Tensor  # (..., levels)


class GLOMA(PairModel, BiasedMF):
    """The local tables hold differences from the global vectors, so each block starts as the global model."""

    user_blocks: torch.Tensor
    item_blocks: torch.Tensor
    user_ratings: torch.Tensor
    item_ratings: torch.Tensor

    def __init__(self, config: GLOMAConfig, facts: Facts) -> None:
        super().__init__(config.dim, facts)
        assert facts.scale is not None
        self.requires_grad_(False)
        self.rating_levels, self.mean = Levels(facts.scale), facts.scale.mean
        width = config.dim + 1
        self.sizes = [width, config.blocks * width, config.blocks, len(self.rating_levels)]
        self.local_users = Table(torch.zeros(facts.users, self.sizes[1]), sparse=True)
        self.local_items = Table(torch.zeros(len(facts.counts), self.sizes[1]), sparse=True)
        for side, count in {"user": facts.users, "item": len(facts.counts)}.items():
            self.register_buffer(
                f"{side}_blocks", (torch.rand(count, config.blocks) < config.coverage).float()
            )
            self.register_buffer(f"{side}_ratings", torch.zeros(count, len(self.rating_levels)))

    def prime(self, training: Training) -> None:
        active = np.zeros((len(self.users), 1), bool)
        for histories in training():
            ratings, users = ratings_in(histories), histories.users[histories.owners]
            shares = self.rating_levels.shares(ratings) * ~np.isnan(ratings)[:, None]
            np.add.at(self.user_ratings.numpy(), users, shares.astype(np.float32))
            np.add.at(self.item_ratings.numpy(), histories.items, shares.astype(np.float32))
            active[users] = True
        if active.any():  # a user without training events is in no block, like an unknown one
            self.user_blocks *= torch.from_numpy(active)

    def encode(self, batch: Batch) -> torch.Tensor:
        users = batch.histories.users[batch.owners]
        return _joined(users, self.users, self.local_users, self.user_blocks, self.user_ratings)

    def sides(self, states: torch.Tensor, items: np.ndarray) -> tuple[Side, Side]:
        vectors = _joined(items, self.items, self.local_items, self.item_blocks, self.item_ratings)
        return self._side(states), self._side(vectors)

    def rate(self, users: torch.Tensor, items: torch.Tensor) -> torch.Tensor:
        """BiasedMF's prediction (N, K, B) from vectors of users (N, B, D + 1) and of their K items."""
        return products(with_one(users[..., :-1]), items) + users[:, None, :, -1] + self.mean

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        user, item = self.sides(states, items)
        local = self.rate((user.local + user.whole) / 2, (item.local + item.whole) / 2)
        levels = self.rating_levels
        nearest = ((local.detach() - levels.values[0]) / levels.step).round().long().clamp(0, len(levels) - 1)
        say = 1 + USER_SAY * user.frequencies[:, None] + ITEM_SAY * item.frequencies
        weights = say.gather(2, nearest) * user.inside[:, None] * item.inside
        total = weights.sum(2)
        whole = self.rate(user.whole, item.whole)[..., 0]
        return torch.where(total > 0, (weights * local).sum(2) / total.clamp(min=1), whole)

    def _side(self, joined: torch.Tensor) -> Side:
        whole, local, inside, frequencies = joined.split(self.sizes, -1)
        whole = whole[..., None, :]
        return Side(whole, whole + local.unflatten(-1, (self.sizes[2], self.sizes[0])), inside, frequencies)


def _joined(
    rows: np.ndarray, whole: Table, local: Table, blocks: torch.Tensor, ratings: torch.Tensor
) -> torch.Tensor:
    frequencies = F.normalize(look_up(ratings, rows), 1, -1)
    return torch.cat([whole(rows), local(rows), look_up(blocks, rows), frequencies], -1)
