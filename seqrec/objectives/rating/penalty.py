"""L2 on the tables of a factor model."""

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat

from seqrec.data.facts import Facts
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.models.factor.biased_mf import BiasedMF, Rows
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig


class Penalties(ObjectiveConfig):
    """Each λ is set against the error summed over an epoch: a bias of n events shrinks by n / (n + λ)."""

    user: NonNegativeFloat = 0.0
    """λ, the L2 penalty on the users' vectors."""
    item: NonNegativeFloat = 0.0
    """λ on the items' vectors."""
    user_bias: NonNegativeFloat = 0.0
    """λ on the users' biases."""
    item_bias: NonNegativeFloat = 0.0
    """λ on the items' biases."""


class PenaltyConfig(Penalties):
    kind = "penalty"
    tasks = ("ranking", "rating")

    tables: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """The λ of each of the model's other tables."""

    def check(self, model: ModelConfig) -> None:
        if not model.factors:
            raise ValueError(
                "objectives.penalty is for factor models such as biasedmf; use train.weight_decay"
            )
        if unknown := sorted(self.tables.keys() - set(known := getattr(model, "tables", ()))):
            raise ValueError(
                f"objectives.penalty.tables names {unknown[0]!r}, "
                f"and the {model.kind} model has {', '.join(known) or 'no other tables'}"
            )

    def build(self, model: Model, facts: Facts) -> Objective:
        return Penalty(self)


class Penalty(Objective):
    """A row's penalty is spread over its training events, so a step touches only its own rows."""

    def __init__(self, config: PenaltyConfig) -> None:
        super().__init__()
        self.config = config

    def forward(self, step: Step) -> dict[str, Term]:
        model, config, (users, items) = step.model, self.config, rows_of(step)
        assert model.users is not None
        total = squares(model.users(users.indices), users.shares, config.user, config.user_bias)
        total += squares(model.items(items.indices), items.shares, config.item, config.item_bias)
        if config.tables:
            assert isinstance(model, BiasedMF)
            touched = model.touched(users, items, step.share)
            for name, factor in config.tables.items():
                rows = touched[name].merged()
                total += squares(model.get_submodule(name)(rows.indices), rows.shares, factor, factor)
        return {"penalty": Term(total, step.targets)}


def rows_of(step: Step) -> tuple[Rows, Rows]:
    """The user of each of this worker's windows, and the item of each of its targets."""
    share, items = step.share, step.next_items
    events = share.histories.offsets[share.owners + 1] - share.histories.offsets[share.owners]
    users = Rows(share.histories.users[share.owners], share.sizes / events)
    return users, Rows(items, 1 / step.counts[items])


def squares(vectors: torch.Tensor, shares: np.ndarray, factor: float, bias: float) -> torch.Tensor:
    """Of rows (N, D) whose last column has a λ of its own."""
    sums = (upload(shares[:, None], vectors.device, np.float32) * vectors.square()).sum(0)
    return factor * sums[:-1].sum() + bias * sums[-1]
