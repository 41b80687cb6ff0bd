"""Losses that combine with any encoder."""

from seqrec.objectives.base import Objective
from seqrec.objectives.future import FutureConfig
from seqrec.objectives.next_item import NextItemConfig
from seqrec.objectives.penalty import PenaltyConfig
from seqrec.objectives.squared_error import SquaredErrorConfig
from seqrec.settings import Settings


class ObjectivesConfig(Settings):
    """The loss is the sum of the objectives that are given."""

    next_item: NextItemConfig | None = None
    squared_error: SquaredErrorConfig | None = None
    penalty: PenaltyConfig | None = None
    future: FutureConfig | None = None

    def build(self, dim: int) -> dict[str, Objective]:
        return {name: config.build(dim) for name, config in self if config is not None}
