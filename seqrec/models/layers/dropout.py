"""Dropout that is cheap on a CPU, where torch's own draws a full random number for each element."""

import torch
from torch import nn
from torch.nn import functional as F


class Dropout(nn.Module):
    """Spends one random byte on each element, so the rate is rounded to a multiple of 1/256."""

    def __init__(self, rate: float) -> None:
        super().__init__()
        self.threshold = min(round(rate * 256), 255)

    @property
    def rate(self) -> float:
        """The rate in force: 0 outside training."""
        return self.threshold / 256 if self.training else 0.0

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if not self.rate:
            return x
        if not x.is_cpu:
            return F.dropout(x, self.rate)
        words = torch.empty(-(-x.numel() // 8), dtype=torch.int64).random_(-(2**63), None)
        draws = words.view(torch.uint8)[: x.numel()].view(x.shape).to(x.dtype)
        return x * draws.ge_(self.threshold).mul_(1 / (1 - self.rate))
