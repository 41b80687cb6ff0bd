"""Matrix factorisation with biases: r̂ = μ + b_u + b_j + u·v_j. It reads no history."""

from typing import ClassVar, Literal, NamedTuple

import numpy as np
import torch
from pydantic import PositiveInt
from torch import nn

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.windows import Windows
from seqrec.models.base import Model, Table, Training, with_one
from seqrec.models.config import ModelConfig
from seqrec.models.layers.ratings import ratings_in
from seqrec.registry import Task

BIAS_PASSES = 3
USER_PENALTY, ITEM_PENALTY = 3, 2


class Rows(NamedTuple):
    """Rows of a table that a step touches, each with the share of its training events that the step has."""

    indices: np.ndarray
    shares: np.ndarray

    def merged(self) -> "Rows":
        """Each row once."""
        distinct, places = np.unique(self.indices, return_inverse=True)
        return Rows(distinct, np.bincount(places, self.shares))


class FactorConfig(ModelConfig):
    """Of the models that build on `BiasedMF`."""

    tasks: ClassVar[tuple[Task, ...]] = ("ranking", "rating")
    sequential = False
    factors = True
    tables: ClassVar[tuple[str, ...]] = ()
    """The model's other tables, which `objectives.penalty.tables` can name."""

    dim: PositiveInt = 64
    """The width of user and item vectors."""


class BiasedMFConfig(FactorConfig):
    kind: Literal["biasedmf"] = "biasedmf"

    def build(self, facts: Facts) -> Model:
        return BiasedMF(self.dim, facts)


class BiasedMF(Model):
    """Each table's last column is the bias, and a state is [u, b_u].

    Users start at zero, so one without training events stays exactly like an unknown one.
    """

    users: Table
    window = 1
    first_target = 0

    def __init__(self, dim: int, facts: Facts) -> None:
        super().__init__()
        self.scale = facts.scale
        vectors = torch.zeros(len(facts.counts), dim + 1)
        nn.init.xavier_uniform_(vectors[:, :dim])
        self.items = Table(vectors)
        self.users = Table(torch.zeros(facts.users, dim + 1), sparse=True)

    def encode(self, batch: Batch) -> torch.Tensor:
        return self.users(batch.histories.users[batch.owners])

    def queries(self, states: torch.Tensor) -> torch.Tensor:
        return with_one(states[:, :-1])

    def levels(self, states: torch.Tensor) -> torch.Tensor:
        return states[:, -1] + (self.scale.mean if self.scale else 0.0)

    def touched(self, users: Rows, items: Rows, targets: Windows) -> dict[str, Rows]:
        """The rows of the config's `tables` that go with these targets, their users and their items."""
        return {}


def start_biases(model: BiasedMF, training: Training) -> None:
    """Alternating ridge regression on μ + b_u + b_j, which saves the epochs that gradients would take."""
    assert model.scale is not None
    users, items = np.zeros(len(model.users)), np.zeros(len(model.items))
    for _ in range(BIAS_PASSES):
        sums, counts = np.zeros((2, len(items)))
        for part in training():
            ratings = ratings_in(part)
            rated = ~np.isnan(ratings)
            owners, chosen, above = part.owners[rated], part.items[rated], ratings[rated] - model.scale.mean
            left = np.bincount(owners, above - items[chosen], len(part))
            users[part.users] = own = left / (np.bincount(owners, minlength=len(part)) + USER_PENALTY)
            np.add.at(sums, chosen, above - own[owners])
            np.add.at(counts, chosen, 1.0)
        items = sums / (counts + ITEM_PENALTY)
    model.users.weight.data[:, -1], model.items.weight.data[:, -1] = map(torch.from_numpy, (users, items))
