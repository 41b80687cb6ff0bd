"""LLM-ESR's self-distillation: a user's state is drawn towards the states of users with similar text.

A user's text vector is the mean of those of their training items.
"""

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, offsets_of
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, PerPool, Step, Term
from seqrec.objectives.config import ObjectiveConfig
from seqrec.registry import Need

CANDIDATES = 1 << 13
"""The most users among whom neighbours are sought. Users are in hash order, so the first are a sample."""


class DistillationConfig(ObjectiveConfig):
    kind = "distillation"

    weight: NonNegativeFloat = 0.1
    """The weight of this loss."""
    neighbours: PositiveInt = 10
    """The number of similar users."""
    anchors: PositiveInt = 16
    """The most windows of a global batch that it applies to."""

    @property
    def needs(self) -> set[Need]:
        return {"text"}

    def build(self, model: Model, facts: Facts) -> Objective:
        return Distillation(self, facts)


class Distillation(Objective):
    def __init__(self, config: DistillationConfig, facts: Facts) -> None:
        super().__init__()
        self.config, self.text = config, facts.features["text"]
        self.candidates = PerPool(self._candidates)

    def forward(self, step: Step) -> dict[str, Term]:
        windows, mine = step.some_windows(self.config.anchors, step.random(self.config.kind))
        last_rows = offsets_of(step.batch.sizes)[windows[mine] + 1] - 1 - step.rows.start
        states = step.states.index_select(0, step.tensor(last_rows))
        neighbours = self._neighbours(step, step.batch.owners[windows[mine]])
        with torch.no_grad():
            histories = step.batch.histories.take(neighbours.ravel()).tail(step.model.window)
            teachers = step.model.encode(Batch.whole(histories)).unflatten(0, neighbours.shape).mean(1)
        return {
            "distillation": Term((states - teachers).square().mean(1).sum(), len(windows), self.config.weight)
        }

    def _neighbours(self, step: Step, owners: np.ndarray) -> np.ndarray:
        """(n, k). A user who is alone in the pool is their own neighbour."""
        candidates, vectors = self.candidates(step)
        cosines = self._vectors(step.batch.histories.take(owners)) @ vectors.T
        cosines[torch.from_numpy(owners[:, None] == candidates)] = -2
        return candidates[
            cosines.topk(min(self.config.neighbours, max(len(candidates) - 1, 1))).indices.numpy()
        ]

    def _candidates(self, pool: Histories) -> tuple[np.ndarray, torch.Tensor]:
        users = np.flatnonzero(pool.lengths)[:CANDIDATES]
        return users, self._vectors(pool.take(users))

    def _vectors(self, users: Histories) -> torch.Tensor:
        items, starts = (upload(array, torch.device("cpu")) for array in (users.items, users.starts))
        return F.normalize(F.embedding_bag(items, torch.from_numpy(self.text), starts, mode="sum"), dim=1)
