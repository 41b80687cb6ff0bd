"""The geometry of a chart. The template draws it as SVG, where labels are escaped like any other text."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from seqrec.evaluation.statistics import Estimate

WIDTH, HEIGHT = 320, 180
LEFT, RIGHT, TOP, BOTTOM = 48, 306, 10, 142
"""The edges of the plot within the picture."""

Point = tuple[float, float]


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    """What x is."""
    line: Sequence[Point]
    caption: str = ""
    chosen: Point | None = None
    dots: Sequence[Point] = field(default_factory=list)
    labels: Sequence[str] = field(default_factory=list)
    """Of x = 0, 1, ... Without them, x counts from 1."""

    @cached_property
    def y_ticks(self) -> list[tuple[float, str]]:
        values = [y for _, y in (*self.line, *self.dots)]
        low, high = min(values), max(values)
        step = _round_step((high - low) / 4 if high - low > 1e-6 * abs(high) else abs(high) / 10 or 1)
        first = math.floor(low / step)
        ticks = np.arange(first, max(math.ceil(high / step), first + 1) + 1) * step
        digits = max(-math.floor(math.log10(step)), 0)
        plain = digits <= 5 and abs(ticks).max() < 1e6
        return [(tick, f"{tick:.{digits}f}" if plain else f"{tick:.3g}") for tick in ticks]

    @cached_property
    def x_ticks(self) -> list[tuple[int, str]]:
        if self.labels:
            return list(enumerate(self.labels))[:: math.ceil(len(self.labels) / 8)]
        step = int(_round_step(max(len(self.line) / 6, 1)))
        return [(x, str(x)) for x in range(step, len(self.line) + 1, step)]

    def x(self, value: float) -> float:
        low, high = (-0.5, len(self.labels) - 0.5) if self.labels else (0.5, len(self.line) + 0.5)
        return round(LEFT + (value - low) / (high - low) * (RIGHT - LEFT), 1)

    def y(self, value: float) -> float:
        low, high = self.y_ticks[0][0], self.y_ticks[-1][0]
        return round(BOTTOM - (value - low) / (high - low) * (BOTTOM - TOP), 1)

    def placed(self, points: Sequence[Point]) -> list[Point]:
        """In the picture, each spot once."""
        return list(dict.fromkeys((self.x(x), self.y(y)) for x, y in points))


def spread(estimate: Estimate) -> bool:
    """Whether its interval says anything: not where all users score alike, or there is only one."""
    return estimate.low < estimate.high < math.inf


def reach(estimates: Sequence[Estimate]) -> float:
    """The end of a scale that holds their bars and intervals."""
    return max(estimate.high if spread(estimate) else estimate.mean for estimate in estimates) or 1


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
