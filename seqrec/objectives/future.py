"""UFRec's two losses, L_FS and L_FC. Both apply to the states that have K training events ahead.

One departure from the paper: a packed batch holds many prefixes of one user, so L_FC takes its
negatives from other users only.
"""

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat

from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.models.layers.attention import linear
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig
from seqrec.objectives.softmax import Rivals, softmax_loss


class FutureConfig(ObjectiveConfig):
    kind = "future"

    horizon: int = Field(2, ge=2, le=100)
    """K, how many events ahead the losses look."""
    temperature: PositiveFloat = 3.0
    """τ, by which the entropy H of the next-item prediction is divided in ω."""
    supervision: NonNegativeFloat = 1.0
    """The weight of L_FS."""
    contrast: NonNegativeFloat = 0.1
    """λ, the weight of L_FC."""
    uncertainty: bool = True
    """Whether ω = exp(−H/τ) scales L_FS. Otherwise ω = 1."""

    @property
    def softmax(self) -> bool:
        return True

    def build(self, model: Model, facts: Facts) -> Objective:
        return Future(self, model.width)


class Future(Objective):
    def __init__(self, config: FutureConfig, dim: int) -> None:
        super().__init__()
        self.config = config
        if config.supervision:
            self.step_heads = linear(dim, (config.horizon - 1) * dim)  # φ_2 .. φ_K, side by side
        if config.contrast:
            self.horizon_head = linear(dim, dim)

    def forward(self, step: Step) -> dict[str, Term]:
        ahead = step.batch.ahead(self.config.horizon)  # the global batch's
        rows, users, future = ahead.rows, ahead.owners, step.batch.histories.items[ahead.events]
        mine = step.mine(rows)
        own_rows = step.tensor(rows[mine] - step.rows.start)
        states = step.queries.index_select(0, own_rows)  # (m, D)
        terms = {}
        if self.config.supervision:
            omega = self._confidence(step, own_rows)
            loss = self._supervision(step, states, future[mine], omega)
            terms["future_supervision"] = Term(loss, len(rows), self.config.supervision)
            terms["omega"] = Term(omega.sum(), len(rows), weight=0)
        if self.config.contrast:
            loss = self._contrast(step, states, future, step.tensor(users), mine)
            terms["future_contrast"] = Term(loss, len(rows), self.config.contrast)
        return terms

    def _confidence(self, step: Step, rows: torch.Tensor) -> torch.Tensor:
        if not self.config.uncertainty:
            return torch.ones(len(rows), device=step.device)
        _, entropy = step.next_item
        return (entropy[rows] / -self.config.temperature).exp()

    def _supervision(
        self, step: Step, states: torch.Tensor, future: np.ndarray, omega: torch.Tensor
    ) -> torch.Tensor:
        steps = self.config.horizon - 1
        queries = self.step_heads(states).relu().view(-1, states.shape[1])  # (m·steps, D)
        weights = (omega / steps)[:, None].expand(-1, steps).flatten()
        return step.catalogue_loss(queries, future[:, 1:].ravel(), weights)[0]

    def _contrast(
        self, step: Step, states: torch.Tensor, future: np.ndarray, users: torch.Tensor, mine: slice
    ) -> torch.Tensor:
        horizons = step.model.vectors(future).mean(1)  # (M, D)

        def hide(logits: torch.Tensor, rows: slice) -> None:
            logits.masked_fill_(users[:, None] == users[mine][rows], -torch.inf)

        return softmax_loss(
            self.horizon_head(states), horizons[mine], Rivals(horizons, hide), None, step.dtype
        )[0]
