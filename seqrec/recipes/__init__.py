"""Recipes: YAML files that name a model, its objectives and its training."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from seqrec import storage
from seqrec.config import Config
from seqrec.errors import SeqrecError
from seqrec.models.config import ModelConfig
from seqrec.settings import flat
from seqrec.yaml_text import parse_yaml

FILES = {path.stem: path for path in Path(__file__).parent.rglob("*.yaml")}
TASKS = ("ranking", "rating")


def recipe_names() -> list[str]:
    return sorted(FILES)


def load_config(recipe: storage.PathLike, changes: Mapping[str, Any]) -> Config:
    """A named recipe or a YAML file, such as a run's config.yaml, with changes like {"train.epochs": 3}."""
    name = str(recipe).removesuffix("+uf")
    path = FILES.get(name) or storage.resolve(name)
    if not path.is_file():
        raise SeqrecError(f"unknown model {name!r}: choose {', '.join(recipe_names())} or a YAML file")
    values = {"recipe": Path(path.name).stem} | _read(path)
    values.pop("provenance", None)
    stated, values = values, _expanded(values, changes.get("task", values.get("task", "ranking")))
    for key in _shape(values):  # these follow the main model's, unless they are given and differ from those
        if _model(stated.get("pretrain")).get(key) in (None, _model(values).get(key)):
            _model(values["pretrain"]).pop(key, None)
    if name != str(recipe):
        values = _merged(values, {"recipe": f"{values['recipe']}+uf", "objectives": {"future": {}}})
    for key, value in changes.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _changed(values, value)
    for key in _shape(values):
        if key in _model(values):
            _model(values["pretrain"]).setdefault(key, _model(values)[key])
    return Config.parse(values)


def _read(path: storage.Location) -> dict[str, Any]:
    values = parse_yaml(path.read_bytes(), str(path))
    if not isinstance(values, dict):
        raise SeqrecError(f"{path} must hold settings as `key: value` lines")
    return values


def _expanded(values: dict[str, Any], task: Any) -> dict[str, Any]:
    """A stage's settings over those of the recipe that it `extends`, and under its section for the task."""
    own = {key: value for key, value in values.items() if key not in ("extends", *TASKS)}
    if task in TASKS and values.get(task) is not None:
        if not isinstance(values[task], dict):
            raise SeqrecError(f"a recipe's {task!r} section must hold settings")
        own = _merged(own, values[task])
    if isinstance(own.get("pretrain"), dict):
        stated, own["pretrain"] = own["pretrain"], _expanded(own["pretrain"], task)
        if "adapt" not in stated:  # only the main stage follows the data
            own["pretrain"].pop("adapt", None)
    if (base := values.get("extends")) is None:
        return own
    if base not in recipe_names():
        raise SeqrecError(f"a recipe cannot extend {base!r}: choose {', '.join(recipe_names())}")
    return _changed(_expanded(_read(FILES[base]), task), own)


def _changed(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """A setting that is given, or whose objective is switched off, is no longer left to the data."""
    if isinstance(base.get("adapt"), list):
        given = tuple(f"{key}." for key in flat(changes))
        base = base | {"adapt": [key for key in base["adapt"] if not f"{key}.".startswith(given)]}
    return _merged(base, changes)


def _model(stage: Any) -> dict[str, Any]:
    return stage["model"] if isinstance(stage, dict) and isinstance(stage.get("model"), dict) else {}


def _shape(values: dict[str, Any]) -> list[str]:
    """The settings that a pretraining stage, if there is one, shares with the main model."""
    kind = ModelConfig.kinds().get(str(_model(values.get("pretrain")).get("kind")))
    return [key for key in kind.shape if key in kind.model_fields] if kind else []


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, dict) and isinstance(changes, dict)):
        return changes
    return base | {key: _merged(base.get(key), value) for key, value in changes.items()}
