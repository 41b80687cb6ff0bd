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

    Also `popularity` (items,), which orders the lists of unknown users.
    """
    item_users: np.ndarray | None = None

    @property
    def audience(self) -> np.ndarray:
        """The distinct users of each item. One user can supply any number of events, so popularity is this.

        A model that is being loaded is told only `counts`, as its stored weights replace all that follows.
        """
        return self.counts if self.item_users is None else self.item_users
