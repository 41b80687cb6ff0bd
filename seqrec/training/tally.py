"""An epoch's running sums. They stay on the device, so that adding a step never waits for it."""

import math
from collections import Counter

import torch

from seqrec.errors import Diverged
from seqrec.objectives.base import Term
from seqrec.runtime import Runtime


class Tally:
    def __init__(self) -> None:
        self.totals = torch.zeros((), dtype=torch.float64)
        self.counts: Counter[str] = Counter()
        self.weights: dict[str, float] = {}

    def add(self, terms: dict[str, Term]) -> None:
        self.totals = self.totals + torch.stack([term.total.detach() for term in terms.values()]).double()
        self.counts.update({name: term.count for name, term in terms.items()})
        self.weights = {name: term.weight for name, term in terms.items()}

    def check(self, epoch: int) -> None:
        if not math.isfinite(self.totals.sum()):
            raise Diverged(f"the loss is not finite in epoch {epoch}")

    def means(self, runtime: Runtime) -> tuple[float, dict[str, float]]:
        """The loss and each term, as means over all workers' samples."""
        totals = zip(self.weights, runtime.sum(self.totals).tolist(), strict=True)
        means = {name: total / max(self.counts[name], 1) for name, total in totals}
        return sum(means[name] * weight for name, weight in self.weights.items()), means
