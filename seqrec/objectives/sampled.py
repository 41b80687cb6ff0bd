"""The next item against a few others, drawn uniformly: BCE, BPR or a softmax over them."""

import math
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch.nn import functional as F

from seqrec.data.facts import Facts
from seqrec.data.histories import Histories, pair_keys
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, PerPool, Step, Term
from seqrec.objectives.config import ObjectiveConfig

REDRAWS = 3
"""A draw that still hits one of the user's items after so many more tries is left out of the loss."""

Loss = Literal["bce", "bpr", "softmax"]


class SampledConfig(ObjectiveConfig):
    kind = "sampled"
    main = True
    dot_product = False

    loss: Loss = "bce"
    """How a wanted item is set against the drawn ones."""
    negatives: PositiveInt = 1
    """The number of draws."""
    shared: bool = False
    """One set of draws for all targets of a step: the same expected loss, and far cheaper for many."""
    unseen: bool = True
    """Whether negatives avoid all of the user's training items, or only the wanted ones."""
    balanced: bool = True
    """BCE: whether log(negatives) is taken off every score, so that scores of 0 fit the share of positives.

    Without it a model that has no bias spends its vectors on that offset, and scores all histories alike.
    """
    horizon: int = Field(1, ge=1, le=100)
    """So many next items are wanted, as far as the training part goes."""

    def build(self, model: Model, facts: Facts) -> Objective:
        return Sampled(self)


class Sampled(Objective):
    def __init__(self, config: SampledConfig) -> None:
        super().__init__()
        self.config = config
        self.negatives = Negatives(config.negatives, config.shared, config.unseen)

    def forward(self, step: Step) -> dict[str, Term]:
        wanted, present = step.batch.following(self.config.horizon)
        drawn, valid = self.negatives.draw(step, step.owners, wanted)
        wanted, present, valid = wanted[step.rows], present[step.rows], valid[step.rows]
        if self.config.shared:
            positive, negative = (step.model.score_sets(step.states, items) for items in (wanted, drawn))
        else:
            scores = step.model.score_sets(step.states, np.hstack([wanted, drawn[step.rows]]))
            positive, negative = scores.split([wanted.shape[1], drawn.shape[1]], 1)
        if self.config.loss == "bce" and self.config.balanced:
            positive, negative = (part.float() - math.log(drawn.shape[1]) for part in (positive, negative))
        losses = sampled_loss(self.config.loss, positive, negative, upload(valid, step.device, bool))
        shares = upload(present / present.sum(1, keepdims=True), step.device, np.float32)
        return {self.config.loss: Term((losses * shares).sum(), step.targets)}


def sampled_loss(
    loss: Loss, positive: torch.Tensor, negative: torch.Tensor, valid: torch.Tensor
) -> torch.Tensor:
    """(N, T): the loss of each positive score against those of its row's negatives (N, K) that are valid."""
    positive, negative = positive.float(), torch.where(valid, negative.float(), -1e30)
    if loss == "bce":
        return F.softplus(-positive) + F.softplus(negative).sum(1, keepdim=True)
    if loss == "bpr":
        return F.softplus(negative[:, None] - positive[:, :, None]).mean(2)
    return F.softplus(negative.logsumexp(1, keepdim=True) - positive)


class Negatives:
    """Uniform draws for a global batch, the same on every worker."""

    def __init__(self, count: int = 1, shared: bool = False, unseen: bool = True) -> None:
        self.count, self.shared, self.unseen = count, shared, unseen
        self.pairs = PerPool(_pairs)

    def draw(self, step: Step, owners: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Items for N rows of `wanted` ones: (N, K), or (1, K) if shared; and (N, K) which of them count."""
        rng, catalogue = step.random("negatives"), len(step.model.items)
        drawn = rng.integers(catalogue, size=(1 if self.shared else len(owners), self.count))
        if not self.unseen:
            return drawn, (drawn[:, None] != wanted[:, :, None]).all(1)
        if self.shared:
            distinct, places = np.unique(owners, return_inverse=True)
            return drawn, ~self._owned(step, distinct[:, None], drawn)[places]
        owned = self._owned(step, owners[:, None], drawn)
        for _ in range(REDRAWS):
            rows, _ = again = np.nonzero(owned)
            drawn[again] = rng.integers(catalogue, size=len(rows))
            owned[again] = self._owned(step, owners[rows], drawn[again])
        return drawn, ~owned

    def _owned(self, step: Step, owners: np.ndarray, items: np.ndarray) -> np.ndarray:
        pairs, asked = self.pairs(step), pair_keys(owners, items)
        places = np.searchsorted(pairs[:-1], asked)
        return pairs[places] == asked


def _pairs(pool: Histories) -> np.ndarray:
    return np.sort(pair_keys(pool.owners, pool.items))
