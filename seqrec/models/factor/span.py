"""The time that the training events cover, for the rating models that follow the calendar."""

import numpy as np

from seqrec.data.histories import SECOND
from seqrec.models.base import Training
from seqrec.models.counting.audience import ticks_of
from seqrec.models.factor.biased_mf import FactorConfig
from seqrec.models.layers.stored import Stored
from seqrec.registry import Need

DAY = 86_400 * SECOND


class TimedRatingConfig(FactorConfig):
    tasks = ("rating",)

    @property
    def needs(self) -> set[Need]:
        return super().needs | {"times"}


class Span(Stored):
    def __init__(self) -> None:
        super().__init__(np.zeros(2, np.int64))

    def measure(self, training: Training) -> None:
        """Dates far from all others, such as 1970 or 2099, are taken for mistakes."""
        if not (events := sum(len(part.items) for part in training())):
            return
        low, high = np.quantile(ticks_of(training, events), [0.01, 0.99])
        plausible = (
            part.times[abs(part.times - (low + high) / 2) <= 1.5 * (high - low)] for part in training()
        )
        if ends := [(times.min(), times.max()) for times in plausible if len(times)]:
            self.array = np.array([np.min(ends), np.max(ends)])

    @property
    def last(self) -> int:
        return int(self.array[1])

    @property
    def length(self) -> int:
        return self.last - int(self.array[0]) + 1

    def steps(self, times: np.ndarray, count: int) -> np.ndarray:
        """Which of `count` equal steps each time falls in. They go on beyond both ends."""
        return np.clip((times - self.array[0]) // -(-self.length // count), -(2**30), 2**30)
