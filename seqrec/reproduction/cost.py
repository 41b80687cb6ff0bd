"""About how long runs will take. The number of epochs is not known beforehand, so this is rough."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from statistics import geometric_mean

import pyarrow as pa
import yaml
from rich import box
from rich.table import Table

from seqrec import console
from seqrec.config import Config, Stage
from seqrec.data.dataset import Dataset
from seqrec.reproduction.store import Slot

PATIENCES = 5
"""A run is taken to last this many times its patience."""
MULTIPLY_SECONDS = 7e-11
"""For one weight and one target, forwards and backwards."""
DOUBT = 3


def seconds_of(config: Config, dataset: Dataset) -> float:
    """On one core of the machine that made costs.yaml."""
    known, items = _microseconds()[config.task], dataset.trained_items
    usual = known.get(config.recipe.removesuffix("+uf"), known.get("ufrec", 0)) * 1e-6
    split, total = dataset.manifest.split, 0.0
    for stage in config.stages:
        dim, train = getattr(stage.model, "dim", 1), stage.train
        lists = min(split.evaluated_users, train.validation_users) * (config.task == "ranking")
        epoch = split.train_events * (usual + weights_seconds(stage, items))
        epoch += lists * items * dim * MULTIPLY_SECONDS / 2
        total += epoch * (min(train.epochs, PATIENCES * train.patience) if stage.learns else 1)
    return total


def weights_seconds(stage: Stage, items: int) -> float:
    """The part of a target's cost that the data and the studies vary: softmaxes, and S2PNM's layers."""
    gru, atoms, dim = (getattr(stage.model, size, 0) for size in ("gru", "atoms", "dim"))
    future, scored = stage.objectives.future, stage.train.negatives if stage.train.sampled(items) else items
    softmaxes = stage.objectives.softmax + (future.horizon - 1 if future and future.supervision else 0)
    dictionary = gru * (4 * gru + 3 * dim) + atoms * (4 * gru + dim) if atoms else 0
    return (softmaxes * scored * dim + dictionary) * MULTIPLY_SECONDS


def costs_of(slots: Sequence[Slot]) -> pa.Table:
    """A row for each data set and recipe. Runs that were finished in one go correct the estimates."""
    ratios, done = defaultdict(list), {slot.folder: slot.metrics for slot in slots if slot.finished}
    for slot in slots:
        if (metrics := done.get(slot.folder)) and not metrics["resumed_from_step"]:
            for key in ((slot.source.key, slot.config.recipe), slot.config.recipe, None):
                ratios[key].append(metrics["seconds"] / seconds_of(slot.config, slot.dataset))
    rows: dict[tuple[str, str], dict] = {}
    for slot in slots:
        key = slot.source.key, slot.config.recipe
        names = {"dataset": slot.source.name, "task": slot.source.task, "recipe": slot.config.recipe}
        row = rows.setdefault(key, names | {"runs": 0, "finished": 0, "seconds": 0.0})
        row["runs"] += 1
        if slot.folder in done:
            row["finished"] += 1
        else:
            ratio = geometric_mean(ratios[key] or ratios[slot.config.recipe] or ratios[None] or [1])
            row["seconds"] += ratio * seconds_of(slot.config, slot.dataset)
    return pa.Table.from_pylist(list(rows.values()))


def show_costs(costs: pa.Table) -> None:
    rows = costs.to_pylist()
    left, total = sum(row["runs"] - row["finished"] for row in rows), sum(row["seconds"] for row in rows)
    if not left:
        console.results.print("No run is left to make.")
        return
    columns = list(dict.fromkeys(f"{row['dataset']}\n{row['task']}" for row in rows))
    shown: dict[str, dict[str, str]] = defaultdict(dict)
    for row in (row for row in rows if row["seconds"]):
        cell = f"{row['runs'] - row['finished']}: {_duration(row['seconds'])}"
        shown[row["recipe"]][f"{row['dataset']}\n{row['task']}"] = cell
    table = Table("recipe", *columns, box=box.SIMPLE_HEAD, title="Runs to make, and their time")
    for recipe, cells in shown.items():
        table.add_row(recipe, *(cells.get(column, "") for column in columns))
    console.results.print(table)
    basis = "like the finished ones" if any(row["finished"] for row in rows) else "on one CPU core"
    console.results.print(
        f"{left:,} run(s) to make: about {_duration(total)}, one at a time and {basis}. "
        f"Early stopping decides, so allow {_duration(total / DOUBT)} to {_duration(total * DOUBT)}."
    )


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:,.1f} h"


@cache
def _microseconds() -> dict[str, dict[str, float]]:
    return yaml.safe_load(Path(__file__).with_name("costs.yaml").read_bytes())
