"""The base of the rating losses that fit particular models only."""

from typing import ClassVar

from seqrec.models.config import ModelConfig
from seqrec.objectives.config import ObjectiveConfig


class TailoredConfig(ObjectiveConfig):
    tasks = ("rating",)
    main = True
    models: ClassVar[tuple[str, ...]]

    def check(self, model: ModelConfig) -> None:
        if model.kind not in self.models:
            raise ValueError(f"objectives.{self.kind} is only for the {' or '.join(self.models)} model")
