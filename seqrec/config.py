"""A run's typed settings."""

from collections.abc import Iterable, Mapping
from functools import reduce
from operator import getitem
from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from seqrec.devices import Precision
from seqrec.models.config import AnyModel
from seqrec.objectives.config import ObjectiveConfig, ObjectivesConfig
from seqrec.registry import Need, Part, Task
from seqrec.settings import Settings, flat

FULL_SOFTMAX_ITEMS = 50_000
"""The largest catalogue that is scored whole at every step, unless `train.softmax` says otherwise."""


class TrainConfig(Settings):
    epochs: PositiveInt = 200
    """The most epochs."""
    patience: PositiveInt = 10
    """Epochs without a better validation score before training stops."""
    plateau: PositiveInt = 4
    """A ranker that is not yet clear of popularity's score has this many times the patience."""
    watch: Literal["all", "served"] = "all"
    """Whether early stopping scores lists of all items, or the lists that will be served."""
    seen: Literal["auto", "keep", "drop"] = "auto"
    """Whether lists offer the items already in a history. `auto` is the way that validates better."""
    validation_users: PositiveInt = 50_000
    """Early stopping looks at no more users than this. The final metrics count all."""
    batching: Literal["histories", "prefixes"] = "histories"
    """Encode each history once, or a window for each target, as in UFRec's paper and many times slower."""
    batch_targets: PositiveInt = 1024
    """A global batch closes once it has this many targets, and `batch_users`."""
    batch_users: PositiveInt = 16
    """A global batch needs this many distinct users, or twice as many windows."""
    replay: float = Field(0.1, gt=0, le=1)
    """In an epoch of a warm start, the least share of the older events. A small log replays more."""
    context: float = Field(0.25, ge=0, lt=1)
    """Where a history is cut into windows, the share of each that repeats earlier events as context."""
    learning_rate: PositiveFloat = 0.006
    """Adam's rate. Like the batch size, it means the same with any number of workers."""
    table_rate: PositiveFloat = 1.0
    """Item and user vectors move this many times as fast, but decay no faster."""
    decay: float = Field(1.0, gt=0, le=1)
    """The learning rate is multiplied by this every `decay_epochs`."""
    decay_epochs: PositiveInt = 5
    """The epochs between two falls of the learning rate."""
    beta1: float = Field(0.9, ge=0, lt=1)
    """Adam's β₁."""
    beta2: float = Field(0.999, ge=0, lt=1)
    """Adam's β₂."""
    epsilon: PositiveFloat = 1e-8
    """Adam's ε."""
    weight_decay: NonNegativeFloat = 0.1
    """Decoupled, and not applied to biases and norms."""
    memory: PositiveFloat = 3.0
    """If `weight_decay` is left to the data, it shrinks an untouched weight by e in so many epochs."""
    average: float = Field(0.15, ge=0, le=1)
    """The weights are averaged over about this share of the steps so far; 0 keeps the latest."""
    precision: Precision = "auto"
    """Of products in training; `auto` is `bf16` where the device has instructions for it."""
    softmax: Literal["auto", "full", "sampled"] = "auto"
    """Score the whole catalogue at each step, or a sample; `auto` samples above 50,000 items."""
    negatives: PositiveInt = 2048
    """The number of items that a sampled softmax draws."""
    updates: Literal["sparse", "dense"] = "sparse"
    """With a sampled softmax, whether a step updates only the items that it touches, or all."""

    def rate(self, epoch: int) -> float:
        return self.learning_rate * self.decay ** ((epoch - 1) // self.decay_epochs)

    def sampled(self, catalogue: int) -> bool:
        return catalogue > FULL_SOFTMAX_ITEMS if self.softmax == "auto" else self.softmax == "sampled"

    def sparse(self, catalogue: int) -> bool:
        """The full softmax touches every item, so its updates are always dense."""
        return self.sampled(catalogue) and self.updates != "dense"


class Stage(Settings):
    model: AnyModel
    objectives: ObjectivesConfig = ObjectivesConfig()
    train: TrainConfig = TrainConfig()

    @property
    def learns(self) -> bool:
        return self.model.learns

    @model_validator(mode="after")
    def _objectives_fit_the_model(self) -> Self:
        if not self.learns and self.objectives.given:
            raise ValueError(f"the {self.model.kind} model has no gradients, so it takes no objectives")
        if self.learns and not any(objective.main for objective in self.objectives.given):
            mains = sorted(name for name, kind in ObjectiveConfig.kinds().items() if kind.main)
            raise ValueError(f"the {self.model.kind} model needs one of the objectives {', '.join(mains)}")
        for objective in self.objectives.given:
            objective.check(self.model)
        for part in (self.model, *self.objectives.given):
            if "text" in part.needs and self.model.text is None:
                raise ValueError(f"{part.name()} needs item text; set model.text=auto")
        return self


class Config(Stage):
    """All that decides a run's result. Where it runs, and on how many workers, does not."""

    recipe: str
    """The name under which the run is shown. `--model` sets it."""
    task: Task = "ranking"
    """What is predicted. `--task` sets it."""
    seed: int = Field(0, ge=0, lt=2**63)
    """Of the weights, the data order and dropout. `--seed` sets it."""
    pretrain: Stage | None = None
    """A stage that runs first. The main model starts from the weights that the two have in common."""
    adapt: list[str] = Field(default_factory=list)
    """Settings, such as "model.dropout", whose values are still to be chosen for the dataset."""

    def settled(self, values: Mapping[str, Any]) -> Self:
        """With these values for some of the settings in `adapt`."""
        content = self.model_dump()
        content["adapt"] = [key for key in self.adapt if key not in values]
        for key, value in values.items():
            *sections, name = key.split(".")
            reduce(getitem, sections, content)[name] = value
        return self.parse(content)

    def settled_as(self, other: "Config", keys: Iterable[str]) -> Self:
        """With the other's values for those of these settings that are still open, if it is this recipe."""
        if (other.recipe, other.model.kind) != (self.recipe, self.model.kind):
            return self
        theirs = flat(other.model_dump())
        return self.settled({key: theirs[key] for key in keys if key in self.adapt and key in theirs})

    @property
    def stages(self) -> list[Stage]:
        return [self.pretrain, self] if self.pretrain else [self]

    @property
    def parts(self) -> list[Part]:
        """The models and objectives of all stages."""
        return [part for stage in self.stages for part in (stage.model, *stage.objectives.given)]

    @property
    def needs(self) -> set[Need]:
        return {need for part in self.parts for need in part.needs}

    @model_validator(mode="after")
    def _parts_fit_the_task(self) -> Self:
        for part in self.parts:
            if self.task in part.tasks:
                continue
            if isinstance(part, ObjectiveConfig):
                raise ValueError(f"objectives.{part.kind} is not for --task {self.task}")
            does = "ranks" if self.task == "rating" else "predicts ratings"
            raise ValueError(
                f"{self.recipe} only {does}; `seqrec models` shows what suits --task {self.task}"
            )
        return self

    @model_validator(mode="after")
    def _pretraining_fits_the_model(self) -> Self:
        if self.pretrain is None:
            return self
        first = self.pretrain.model
        if first.factors != self.model.factors or not (first.learns and self.learns):
            raise ValueError("pretrain.model must be of the same family as model, and both must learn")
        for key in first.shape:
            if (
                hasattr(first, key)
                and hasattr(self.model, key)
                and getattr(first, key) != getattr(self.model, key)
            ):
                raise ValueError(f"pretrain.model.{key} must equal model.{key}; set only the latter")
        return self
