"""A run's typed settings, made from a recipe and the user's changes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from seqrec import storage
from seqrec.devices import Precision
from seqrec.errors import SeqrecError
from seqrec.models import ModelConfig
from seqrec.objectives import ObjectivesConfig
from seqrec.settings import Settings

RECIPES = Path(__file__).with_name("recipes")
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
    weight_decay: NonNegativeFloat = 0.1
    average: float = Field(0.15, ge=0, le=1)
    precision: Precision = "auto"
    softmax: Literal["auto", "full", "sampled"] = "auto"
    negatives: PositiveInt = 2048

    def sampled(self, catalogue: int) -> bool:
        return catalogue > FULL_SOFTMAX_ITEMS if self.softmax == "auto" else self.softmax == "sampled"


class Config(Settings):
    """All that decides a run's result. Where it runs, and on how many workers, does not."""

    recipe: str
    seed: int = Field(0, ge=0, lt=2**63)
    model: ModelConfig
    objectives: ObjectivesConfig = ObjectivesConfig()
    train: TrainConfig = TrainConfig()

    @model_validator(mode="after")
    def _objectives_fit_the_model(self) -> Self:
        if self.model.kind == "popular" and self.objectives != ObjectivesConfig():
            raise ValueError("the popular model only counts events, so it takes no objectives")
        if self.model.kind != "popular" and self.objectives.next_item is None:
            raise ValueError(f"the {self.model.kind} model needs objectives.next_item")
        return self


def recipe_names() -> list[str]:
    return sorted(path.stem for path in RECIPES.glob("*.yaml"))


def load_config(recipe: storage.PathLike, changes: Mapping[str, Any]) -> Config:
    """A named recipe or a YAML file, such as a run's config.yaml, with changes like {"train.epochs": 3}."""
    values = _read_recipe(recipe)
    for key, value in changes.items():
        for name in reversed(key.split(".")):
            value = {name: value}
        values = _merged(values, value)
    return Config.parse(values)


def parse_yaml(text: str | bytes, source: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise SeqrecError(f"{source} is not valid YAML: {error}") from None


def _read_recipe(recipe: storage.PathLike) -> dict[str, Any]:
    path = RECIPES / f"{recipe}.yaml" if recipe in recipe_names() else storage.resolve(recipe)
    if not path.is_file():
        raise SeqrecError(f"unknown model {str(recipe)!r}: choose {', '.join(recipe_names())} or a YAML file")
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise SeqrecError(f"{path} must hold settings as `key: value` lines")
    values.pop("provenance", None)
    base = values.pop("extends", None)
    if base is not None and base not in recipe_names():
        raise SeqrecError(f"{path} extends {base!r}, which is not one of {', '.join(recipe_names())}")
    return _merged(_read_recipe(base) if base else {}, {"recipe": path.stem, **values})


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
