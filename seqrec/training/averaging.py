"""A running average of the weights. It is the model that is validated and kept."""

import copy

import torch
from torch import nn

from seqrec.models.base import Model

WEIGHTS_PER_STEP = 1 << 19
"""A larger model is averaged less often, so that the cost per step does not grow with the catalogue."""


class Average(nn.Module):
    """Averages over about the last `span` of the steps so far, which suits runs of any length."""

    def __init__(self, model: Model, span: float) -> None:
        super().__init__()
        self.span = span
        self.model = copy.deepcopy(model).requires_grad_(False)
        self.interval = 1 + sum(weight.numel() for weight in model.parameters()) // WEIGHTS_PER_STEP
        self.pending = 0

    @torch.no_grad()
    def update(self, model: Model, step: int) -> None:
        """Call after every step."""
        self.pending += 1
        if self.pending == self.interval:
            self.flush(model, step)

    @torch.no_grad()
    def flush(self, model: Model, step: int) -> None:
        """Take in the steps since the last update."""
        if self.pending:
            kept = (1 - self.pending / step) ** (1 / self.span) if self.span else 0.0
            torch._foreach_lerp_(list(self.model.parameters()), list(model.parameters()), 1 - kept)
            self.pending = 0
