"""eALS (He and colleagues, 2016): factors for implicit feedback, fitted one coordinate at a time.

    Σ_observed (1 − p_u·q_j)² + Σ_others c_j·(p_u·q_j)² + λ(‖P‖² + ‖Q‖²)

The c_j add up to c₀, and grow with a power of the number of item j's users. Each update is the exact minimum
along its coordinate, so the loss never rises.
"""

from collections.abc import Iterator
from typing import Literal

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, pair_keys
from seqrec.models.base import WHOLE_HISTORIES, Model, Table, Training
from seqrec.models.config import ModelConfig
from seqrec.models.layers.attention import normal
from seqrec.models.layers.running import prefix_sums


class EALSConfig(ModelConfig):
    learns = False
    sequential = False

    kind: Literal["eals"] = "eals"
    dim: PositiveInt = 64
    """The width of user and item vectors."""
    sweeps: PositiveInt = 20
    """Passes over all coordinates."""
    missing: PositiveFloat | None = None
    """c₀, the weight of a user's missing pairs together. By default a twentieth of the items, up to 512."""
    alpha: float = Field(0.4, ge=0, le=2)
    """The power of an item's popularity in the weight of its missing pairs."""
    penalty: PositiveFloat = 1.0
    """λ, the L2 penalty on the vectors."""

    def build(self, facts: Facts) -> Model:
        return EALS(self, facts)


class EALS(Model):
    """A user that it was not fitted on gets the p_u that is best if their own items, too, weigh c_j."""

    users: Table
    projection: torch.Tensor
    window = WHOLE_HISTORIES
    first_target = 0

    def __init__(self, config: EALSConfig, facts: Facts) -> None:
        super().__init__()
        self.config = config
        self.items = Table(normal(len(facts.counts), config.dim), trainable=False)
        self.users = Table(torch.zeros(facts.users, config.dim), trainable=False)
        self.register_buffer("projection", torch.eye(config.dim))

    def prime(self, training: Training) -> None:
        for _ in self.sweeps(training):
            pass

    def sweeps(self, training: Training) -> Iterator[None]:
        """Fit, with a pause after each sweep over the users and then the items."""
        pairs = [np.unique(pair_keys(h.users[h.owners], h.items)) for h in training()]
        users, items = np.divmod(np.concatenate(pairs), 1 << 32)
        config, ones = self.config, np.ones(len(self.users))
        weights = np.bincount(items, minlength=len(self.items)) ** config.alpha
        weights *= (config.missing or usual_missing(len(weights))) / weights.sum()
        p, q = (table.weight.numpy().T.astype(float, order="C") for table in (self.users, self.items))
        surplus, scores = 1 - weights[items], np.zeros(len(users))  # users start at zero
        for _ in range(config.sweeps):
            _descend(p, users, ones, q, items, weights, surplus, scores, config.penalty)
            _descend(q, items, weights, p, users, ones, surplus, scores, config.penalty)
            ridge = (q * weights) @ q.T + config.penalty * np.eye(config.dim)
            fitted = p.T, q.T, np.linalg.inv(ridge)
            for kept, array in zip(
                (self.users.weight, self.items.weight, self.projection), fitted, strict=True
            ):
                kept.copy_(torch.from_numpy(array))
            yield

    def encode(self, batch: Batch) -> torch.Tensor:
        histories = batch.histories
        _, firsts = np.unique(pair_keys(histories.owners, histories.items), return_index=True)
        once = np.full_like(histories.items, UNKNOWN)
        once[firsts] = histories.items[firsts]
        fitted = self.users(histories.users[batch.owners])
        folded = prefix_sums(self.items(once), batch) @ self.projection
        return torch.where(fitted.any(1, keepdim=True), fitted, folded)


def usual_missing(items: int) -> float:
    """In a small catalogue a fixed c₀ would weigh a missing pair above an observed one."""
    return min(items / 20, 512)


def _descend(
    own: np.ndarray,
    rows: np.ndarray,
    own_weights: np.ndarray,
    other: np.ndarray,
    columns: np.ndarray,
    other_weights: np.ndarray,
    surplus: np.ndarray,
    scores: np.ndarray,
    penalty: float,
) -> None:
    """Update each coordinate of `own` (D, R) in turn, and with it the `scores` of the observed pairs.

    Any pair weighs its row's weight times its column's, and an observed one `surplus` more.
    """
    gram, count = (other * other_weights) @ other.T, own.shape[1]
    for k, coordinate in enumerate(own):
        partners = other[k][columns]
        slope = np.bincount(rows, (surplus * scores - 1) * partners, count)
        slope += own_weights * (gram[k] @ own) + penalty * coordinate
        curvature = np.bincount(rows, surplus * partners**2, count) + own_weights * gram[k, k] + penalty
        move = slope / curvature
        coordinate -= move
        scores -= move[rows] * partners
