"""From a table's row to the configs that it may stand for."""

from collections.abc import Mapping
from typing import Any

from seqrec.config import Config
from seqrec.recipes import load_config
from seqrec.registry import Task
from seqrec.reproduction.studies import Row
from seqrec.settings import flat

DEFAULT = "default"
STRENGTHS = {
    "gloma": ("objectives.local_error",),
    "autorec": ("objectives.reconstruction",),
    "cfnade": ("objectives.ordinal.weights", "objectives.ordinal.biases"),
    "sasrec": ("train.weight_decay",),
    "eals": ("model.penalty",),
    "transitions": ("model.shrink",),
}
"""Where a recipe's regularisation is, beside `objectives.penalty`."""


def applicable(row: Row, task: Task, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the user's changes whose setting the row's recipe has."""
    if not changes:
        return {}
    keys = flat(load_config(row.recipe, {"task": task}).model_dump())
    return {key: value for key, value in changes.items() if any(f"{k}.".startswith(f"{key}.") for k in keys)}


def candidates(row: Row, task: Task, changes: Mapping[str, Any]) -> dict[str, Config]:
    """The default first. A tuned row also has its penalties halved, and doubled, and twice the width."""
    settings = {**applicable(row, task, changes), **row.settings, "task": task}
    default = load_config(row.recipe, settings)
    others = _alternatives(default) if row.tuned else {}
    return {DEFAULT: default} | {
        name: load_config(row.recipe, settings | own) for name, own in others.items()
    }


def merit(scores: Mapping[str, Any]) -> float:
    """What candidates are compared by, signed so that more is better."""
    return -scores["frozen"]["rmse"] if "frozen" in scores else scores["unseen"]["ndcg@20"]


def _alternatives(default: Config) -> dict[str, dict[str, Any]]:
    if default.recipe == "recentpopular":
        return {f"{days} days": {"model.half_life_days": days} for days in (7, 90, 365)}
    values = flat(default.model_dump())
    strengths = "objectives.penalty", "pretrain.objectives.penalty", *STRENGTHS.get(default.recipe, ())
    keys = [key for key in values if key.startswith(strengths)]
    width = "model.dim" if "model.dim" in values else "model.reach"
    return {
        "λ / 2": {key: values[key] / 2 for key in keys},
        "λ × 2": {key: values[key] * 2 for key in keys},
        "wide": {width: values[width] * 2},
    }
