"""What a model is told about its training events before it is built."""

from dataclasses import dataclass, field

import numpy as np

from seqrec.settings import Settings


class RatingScale(Settings):
    mean: float
    deviation: float
    low: float
    high: float


@dataclass(frozen=True)
class Facts:
    counts: np.ndarray
    """The training events of each item."""
    users: int = 0
    scale: RatingScale | None = None
    """Set for the rating task only."""
    features: dict[str, np.ndarray] = field(default_factory=dict)
    """What the recipe needs of `text` (items, T), and `attributes` (items, M) with their `fields`.

    For a log with times also `popularity` (items,): the log of each item's recency-weighted count.
    """
