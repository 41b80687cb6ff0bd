"""A yardstick: a ridge regression of each item on all the others (EASE; Steck, 2019).

    P = (XᵀX + penalty · I)⁻¹,  B_ij = -P_ij / P_jj,  B_jj = 0,  s_j = Σ_i decay^age(i) · B_ij

X marks each user's items. With a decay of 1 it is the paper's model.
"""

from __future__ import annotations

import logging
from functools import cache
from typing import TYPE_CHECKING, Literal

import numpy as np
import torch
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.devices import upload
from seqrec.errors import SeqrecError
from seqrec.models.base import Model, Training
from seqrec.models.counting.config import Sizes
from seqrec.models.counting.pairs import Pairs, PairsConfig, co_occurrences
from seqrec.models.counting.profiles import Profiled
from seqrec.models.counting.sparse import product

if TYPE_CHECKING:
    from scipy.sparse import csr_array

BLOCK = 256

logger = logging.getLogger("seqrec")


class EaseConfig(PairsConfig):
    tried = {  # noqa: RUF012
        "decay": (0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 1.0),
        "penalty": (3.0, 10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0, 30_000.0),
    }
    unfitted = ("decay",)

    kind: Literal["ease"] = "ease"
    penalty: float = Field(100.0, gt=0)
    """The weight of the ridge."""
    items: int = Field(16_000, ge=1, le=45_000)
    """Only so many of the most popular items get weights: 4 bytes for each two, so 1 GB by default."""

    def build(self, facts: Facts) -> Model:
        return Ease(self, facts)

    def fit_seconds(self, sizes: Sizes) -> float:
        items = min(self.items, sizes.items)
        return 2e-7 * sizes.events + 1e-8 * (sizes.together + items**2) + 1.2e-11 * items**3

    def list_seconds(self, sizes: Sizes) -> float:
        return 2e-5 + 4e-9 * sizes.items + 2e-10 * self.items_read(sizes) * min(self.items, sizes.items)


class Ease(Profiled):
    head: torch.Tensor
    """The items that have weights, in ascending order."""
    weights: torch.Tensor

    def __init__(self, config: EaseConfig, facts: Facts) -> None:
        super().__init__(config.history, facts, backoff=1e-6)
        self.config, size = config, min(config.items, len(facts.counts))
        self.register_buffer("head", torch.arange(size))
        self.register_buffer("weights", torch.empty(size, size))

    def prime(self, training: Training) -> None:
        pairs, size = Pairs.of(training, len(self.items), self.config), len(self.head)
        if size < len(self.items):
            _mention_the_limit(size, len(self.items))
        head, weights = np.sort(np.argsort(-pairs.users, kind="stable")[:size]), self.weights.numpy()
        for rows, shared in co_occurrences(pairs.had[:, head]):
            if isinstance(shared, np.ndarray):
                weights[rows] = shared
            else:
                shared.toarray(out=weights[rows])
        weights[np.diag_indices(size)] += self.config.penalty
        _invert(weights)
        weights *= -pairs.worth[head] / weights.diagonal()
        np.fill_diagonal(weights, 0)
        self.head.copy_(torch.from_numpy(head))

    def weigh(self, batch: Batch) -> csr_array:
        return self.by_latest(batch, self.config)

    def score(self, states: torch.Tensor, items: slice, out: torch.Tensor) -> None:
        (low, high, _), head = items.indices(len(self.items)), self.head.cpu().numpy()
        inside = slice(*np.searchsorted(head, [low, high]))
        scores = product(self.profiles(states)[:, head], self.weights)[:, inside]
        out.copy_(self.items(items)).index_add_(0, self.head[inside] - low, scores.T.contiguous())

    def score_sets(self, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        scores = states.new_empty(len(self.items), len(states))
        self.score(states, slice(None), scores)
        chosen = upload(np.maximum(items, 0), self.device, np.int64).expand(len(states), -1)
        return scores.T.gather(1, chosen) * upload(items != UNKNOWN, self.device, np.float32)


def _invert(matrix: np.ndarray) -> None:
    """In place, of a symmetric one. Cholesky's way takes half the work of a general inverse."""
    from scipy.linalg import lapack

    if lapack.spotrf(matrix.T, clean=False, overwrite_a=True)[1]:
        raise SeqrecError("model.penalty is too small for this log's counts; raise it")
    lapack.spotri(matrix.T, overwrite_c=True)
    for low in range(0, len(matrix), BLOCK):  # only the lower triangle is filled
        rows = slice(low, low + BLOCK)
        matrix[rows, rows] = np.tril(matrix[rows, rows]) + np.tril(matrix[rows, rows], -1).T
        matrix[:low, rows] = matrix[rows, :low].T


@cache
def _mention_the_limit(size: int, items: int) -> None:
    logger.warning(
        f"EASE weighs only the {size:,} most popular of {items:,} items, as its time grows with the cube of "
        "their number; raise model.items, or use itemknn"
    )
