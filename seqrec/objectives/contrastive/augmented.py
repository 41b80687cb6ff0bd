"""Contrast between two augmented views of a history: CL4SRec, CoSeRec and ICLRec."""

import itertools
from collections.abc import Iterator
from functools import partial
from typing import Literal, Self

import numpy as np
import torch
from pydantic import PositiveInt, model_validator

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import offsets_of
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.objectives.base import Objective, Step
from seqrec.objectives.contrastive.augmentations import Operators, augmented
from seqrec.objectives.contrastive.contrast import Contrast, ContrastConfig, Views
from seqrec.objectives.contrastive.similar_items import SimilarItems


class AugmentedConfig(ContrastConfig):
    kind = "augmented"

    anchors: PositiveInt = 64
    operators: Operators = Operators()
    """The share of a history that each operator takes; 0 turns it off. A view applies one of them."""
    pooling: Literal["last", "mean"] = "last"
    """Which of a view's states stand for it."""
    learned_from: PositiveInt = 30
    """The epoch from which item vectors have a say in which item is the most similar."""

    @model_validator(mode="after")
    def _has_an_operator(self) -> Self:
        if not self.operators.shares.any():
            raise ValueError("at least one of the operators must be above 0")
        return self

    def check(self, model: ModelConfig) -> None:
        super().check(model)
        if not model.sequential:
            raise ValueError(f"objectives.augmented is not for {model.kind}, whose histories can be empty")

    def build(self, model: Model, facts: Facts) -> Objective:
        return Augmented(self, model, facts)


class Augmented(Contrast):
    """An anchor is a window of the batch."""

    def __init__(self, config: AugmentedConfig, model: Model, facts: Facts) -> None:
        super().__init__(config, model)
        self.config = config
        self.uses_similar = bool(config.operators.substitute or config.operators.insert)
        self.similar = SimilarItems(facts.counts if self.uses_similar else facts.counts[:0])

    def begin_epoch(self, steps: Iterator[Step]) -> None:
        first = list(itertools.islice(steps, int(self.uses_similar)))
        if first and first[0].epoch >= self.config.learned_from:
            self.similar.learn(first[0].model)
        super().begin_epoch(itertools.chain(first, steps))

    def subjects(self, step: Step) -> torch.Tensor:
        return self._pooled(step.queries, step.share.sizes)

    def views(self, step: Step) -> Views:
        rng = step.random(self.config.kind)
        windows, mine = step.some_windows(self.config.anchors, rng)
        twice = step.batch.inputs.histories.take(np.repeat(windows, 2))
        views = augmented(twice, self.config.operators, partial(self.similar, step), rng)
        own = views.take(slice(2 * mine.start, 2 * mine.stop)).tail(step.model.window)
        counts = own.lengths if self.config.pooling == "mean" else np.ones_like(own.lengths)
        states = step.model.queries(step.model.encode(Batch.runs(own, own.lengths - counts + 1, counts)))
        pairs = step.joined(self._pooled(states, counts).unflatten(0, (len(own) // 2, 2)), mine)
        subjects = pairs[:, 0]
        if self.config.intent:
            subjects = step.gather(self.subjects(step).detach())[step.tensor(windows)]
        users = step.batch.owners[windows]
        return Views((pairs[:, 0], pairs[:, 1]), users[:, None] == users, (subjects, subjects))

    def _pooled(self, states: torch.Tensor, counts: np.ndarray) -> torch.Tensor:
        if self.config.pooling == "last":
            return states.index_select(0, upload(offsets_of(counts)[1:] - 1, states.device)).float()
        owners = upload(np.repeat(np.arange(len(counts)), counts), states.device)
        sums = states.new_zeros(len(counts), states.shape[1]).index_add(0, owners, states)
        return sums / upload(counts[:, None], states.device, np.float32)
