"""LRD's two relation losses.

Known relations: two items that share an attribute should score higher under its field's relation than a
random pair. Latent relations: the texts of a history's item and the target say which relation holds between
them, and under that relation the item should fit the target better than a random one.
"""

import numpy as np
import torch
from pydantic import NonNegativeFloat
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.models.layers.text import TextProjection
from seqrec.models.sequential.lrd import LRD, LRDConfig
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig
from seqrec.objectives.groups import Groups


class RelationsConfig(ObjectiveConfig):
    kind = "relations"

    known: NonNegativeFloat = 1.0
    """The weight of the loss of the known relations."""
    latent: NonNegativeFloat = 10.0
    """The weight of the loss of the latent relations."""
    entropy: float = 0.1
    """Within the latent loss, the weight of the entropy of the relations. Below 0 it is rewarded."""

    def check(self, model: ModelConfig) -> None:
        if not isinstance(model, LRDConfig):
            raise ValueError("objectives.relations is for the model lrd")

    def build(self, model: Model, facts: Facts) -> Objective:
        assert isinstance(model, LRD)
        return Relations(self, model, facts)


class Relations(Objective):
    def __init__(self, config: RelationsConfig, model: LRD, facts: Facts) -> None:
        super().__init__()
        self.config = config
        self.by_value = [Groups(values) for values in model.item_values.T]
        self.guess = TextProjection(facts, 2 * len(model.relations))  # as history item, and as target

    def forward(self, step: Step) -> dict[str, Term]:
        model, rng = step.model, step.random(self.config.kind)
        assert isinstance(model, LRD)
        strangers = model.items(rng.integers(len(model.items), size=step.targets)[step.rows])
        return {
            "known_relations": Term(
                self._known(step, model, strangers, rng), step.targets, self.config.known
            ),
            "latent_relations": Term(self._latent(step, model, strangers), step.targets, self.config.latent),
        }

    def _known(
        self, step: Step, model: LRD, strangers: torch.Tensor, rng: np.random.Generator
    ) -> torch.Tensor:
        """One triple for each target and field, from an item drawn uniformly."""
        heads = rng.integers(len(model.items), size=step.targets)
        tails = np.stack([groups.other(heads, rng) for groups in self.by_value], 1)[step.rows]
        heads = heads[step.rows]
        keys = model.keys(heads)[:, 1 : 1 + tails.shape[1]]  # (N, F, D)
        losses = F.softplus((keys * (strangers[:, None] - model.items(tails))).sum(2))
        return (losses * upload(tails != heads[:, None], step.device, np.float32)).mean(1).sum()

    def _latent(self, step: Step, model: LRD, strangers: torch.Tensor) -> torch.Tensor:
        items = step.share.inputs.recent(model.config.recent)
        rows, _ = pairs = np.nonzero(items != UNKNOWN)
        owners, shares = step.tensor(rows), upload(1 / np.bincount(rows)[rows, None], step.device, np.float32)
        as_item, as_target = self.guess(np.stack([items[pairs], step.next_items[rows]])).unflatten(
            2, (2, len(model.relations))
        )
        log_q = (as_item[:, 0] + as_target[:, 1]).log_softmax(1)  # (M, R)
        q, targets = log_q.exp(), (model.items(step.next_items) + 1).index_select(0, owners)
        margins = (
            (model.items(items[pairs]) - strangers.index_select(0, owners)) * targets
        ) @ model.relations.T
        fits = q.new_zeros(len(items), q.shape[1]).index_add(0, owners, (q * margins).sigmoid() * shares)
        entropy = -(q * log_q * shares).mean(1).sum()
        return -(fits[:, 1:] + 1e-9).log().mean(1).sum() + self.config.entropy * entropy
