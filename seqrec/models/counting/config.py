"""What the settings of a model that only counts declare."""

from dataclasses import dataclass
from typing import ClassVar

from seqrec.models.config import ModelConfig


@dataclass(frozen=True)
class Sizes:
    """Of a training part: all that an estimate of work may depend on."""

    events: int
    items: int
    pairs: float
    """Of a user and an item."""
    together: float
    """Pairs of items that a user has both had, over all users."""
    history: float
    """A user's distinct items, on average."""
    basket: float
    """The events of a basket, on average."""
    audience: float
    """The users of an event's item, on average."""


class CountingConfig(ModelConfig):
    """Of a model that needs no epochs."""

    learns = False
    seeded = False
    sequential = False

    tried: ClassVar[dict[str, tuple[float, ...]]] = {}
    """For each setting that a recipe can leave to validation, its values in order, the default among them."""
    unfitted: ClassVar[tuple[str, ...]] = ()
    """The settings on which no weight depends, so that trying another value needs no new fit."""
    for_types: ClassVar[tuple[str, ...]] = ()
    """The settings that have no effect where every event is a target."""

    def fit_seconds(self, sizes: Sizes) -> float:
        """A rough estimate, for one core."""
        return 5e-8 * sizes.events

    def list_seconds(self, sizes: Sizes) -> float:
        """The same for one list."""
        return 1e-5
