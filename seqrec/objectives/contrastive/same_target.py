"""Contrast between two prefixes that the same item follows: DuoRec, ICSRec and FENRec.

The first view is the state that the main loss has. Its dropout is as fresh as that of another pass would be.
"""

import numpy as np
import torch

from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.data.windows import Windows
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, PerPool, Step
from seqrec.objectives.contrastive.contrast import Contrast, ContrastConfig, Views
from seqrec.objectives.groups import Groups


class SameTargetConfig(ContrastConfig):
    kind = "same_target"

    spare_same_target: bool = False
    """Whether anchors with the same next item are kept from being each other's negatives."""

    def build(self, model: Model, facts: Facts) -> Objective:
        return SameTarget(self, model)


class SameTarget(Contrast):
    """An anchor is a target of the batch."""

    def __init__(self, config: SameTargetConfig, model: Model) -> None:
        super().__init__(config, model)
        self.config = config
        self.by_item = PerPool(_targets_by_item)

    def subjects(self, step: Step) -> torch.Tensor:
        return step.queries.float()

    def views(self, step: Step) -> Views:
        rng, pool = step.random(self.config.kind), step.batch.histories
        rows = np.sort(rng.permutation(step.targets)[: self.config.anchors])
        mine, events = step.mine(rows), step.batch.events[rows]
        partners = Windows.before(pool, self.by_item(step).other(events, rng)[mine], step.model.window)
        own = step.queries.index_select(0, step.tensor(rows[mine] - step.rows.start))
        pairs = step.joined(
            torch.stack([own, step.model.queries(step.model.encode(partners.inputs))], 1), mine
        )
        users, items = step.owners[rows], pool.items[events]
        alike = (users[:, None] == users) | (self.config.spare_same_target & (items[:, None] == items))
        pair = pairs[:, 0], pairs[:, 1]
        return Views(pair, alike, pair)


def _targets_by_item(pool: Histories) -> Groups:
    predictable = pool.is_target & (pool.basket_starts > pool.starts[pool.owners])
    return Groups(np.where(predictable, pool.items, UNKNOWN))
