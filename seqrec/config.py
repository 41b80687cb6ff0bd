"""A run's typed settings."""

from typing import Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from seqrec.devices import Precision
from seqrec.models import ModelConfig
from seqrec.objectives import ObjectivesConfig
from seqrec.settings import Settings

FACTOR_MODELS = ("s2pnm", "biasedmf")
FULL_SOFTMAX_ITEMS = 50_000
"""The largest catalogue that is scored whole at every step, unless `train.softmax` says otherwise."""


class TrainConfig(Settings):
    epochs: PositiveInt = 200
    patience: PositiveInt = 10
    validation_users: PositiveInt = 50_000
    batching: Literal["histories", "prefixes"] = "histories"
    batch_targets: PositiveInt = 1024
    batch_users: PositiveInt = 16
    context: float = Field(0.25, ge=0, lt=1)
    learning_rate: PositiveFloat = 0.006
    decay: float = Field(1.0, gt=0, le=1)
    decay_epochs: PositiveInt = 5
    beta1: float = Field(0.9, ge=0, lt=1)
    beta2: float = Field(0.999, ge=0, lt=1)
    epsilon: PositiveFloat = 1e-8
    weight_decay: NonNegativeFloat = 0.1
    average: float = Field(0.15, ge=0, le=1)
    precision: Precision = "auto"
    softmax: Literal["auto", "full", "sampled"] = "auto"
    negatives: PositiveInt = 2048

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** ((epoch - 1) // self.decay_epochs)

    def sampled(self, catalogue: int) -> bool:
        return catalogue > FULL_SOFTMAX_ITEMS if self.softmax == "auto" else self.softmax == "sampled"


class Stage(Settings):
    model: ModelConfig
    objectives: ObjectivesConfig = ObjectivesConfig()
    train: TrainConfig = TrainConfig()

    @property
    def learns(self) -> bool:
        return self.model.kind != "popular"

    @model_validator(mode="after")
    def _objectives_fit_the_model(self) -> Self:
        if not self.learns and self.objectives != ObjectivesConfig():
            raise ValueError("the popular model only counts events, so it takes no objectives")
        if self.learns and not (self.objectives.next_item or self.objectives.squared_error):
            raise ValueError(
                f"the {self.model.kind} model needs objectives.next_item or objectives.squared_error"
            )
        if self.objectives.penalty and self.model.kind not in FACTOR_MODELS:
            raise ValueError(
                f"objectives.penalty is for {' and '.join(FACTOR_MODELS)}; use train.weight_decay"
            )
        return self


class Config(Stage):
    """All that decides a run's result. Where it runs, and on how many workers, does not."""

    recipe: str
    task: Literal["ranking", "rating"] = "ranking"
    seed: int = Field(0, ge=0, lt=2**63)
    pretrain: Stage | None = None
    """A stage that runs first. The main model starts from the weights that the two have in common."""

    @property
    def stages(self) -> list[Stage]:
        return [self.pretrain, self] if self.pretrain else [self]

    @model_validator(mode="after")
    def _stages_fit_the_task_and_each_other(self) -> Self:
        for stage in self.stages if self.task == "rating" else []:
            if stage.model.kind not in FACTOR_MODELS:
                raise ValueError(
                    f"{self.recipe} only ranks; for --task rating use {' or '.join(FACTOR_MODELS)}"
                )
            if stage.objectives.next_item or stage.objectives.future:
                raise ValueError("objectives.next_item and objectives.future (+uf) are for --task ranking")
        tables = {
            (stage.model.kind in FACTOR_MODELS, getattr(stage.model, "dim", 0)) for stage in self.stages
        }
        if len(tables) > 1:
            raise ValueError("pretrain.model must be of the same family as model, with the same dim")
        return self
