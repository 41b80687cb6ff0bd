"""From a grid to its points."""

import itertools
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from seqrec import recipes, storage
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.settings import flat
from seqrec.training.adapting import adapted
from seqrec.yaml_text import parse_yaml

BUILT_IN = {path.stem: path for path in sorted(Path(__file__).with_name("grids").glob("*.yaml"))}
MAX_TRIALS = 10_000

Block = dict[str, list[Any]]
"""Values for some keys. Its points are all their combinations."""


@dataclass(frozen=True)
class Point:
    values: dict[str, Any]
    """Of every key that the grid varies, as the config has it."""
    config: Config | None
    problem: str | None = None
    """Why there is no config."""
    is_base: bool = False
    """Whether these are the settings that would be trained without a sweep."""


@dataclass(frozen=True)
class Grid:
    blocks: list[Block]
    seeds: list[int]
    points: list[Point]
    """The base first, and the others shuffled, so that a sweep that is cut short has a fair sample."""
    base: Config | None
    """What would be trained without a sweep."""

    def settled(self, dataset: Dataset) -> "Grid":
        """With the values that its recipes leave to the data, so that tables show what was trained."""
        if not any(point.config and point.config.adapt for point in self.points):
            return self
        base = _adapted(Point({}, self.base), dataset).config
        points = _arranged([_adapted(point, dataset) for point in self.points], _keys(self.blocks), base)
        return replace(self, points=points, base=base)


def load_grid(grid: Any, model: storage.PathLike, changes: Mapping[str, Any], seeds: int | None) -> Grid:
    """`grid` is a built-in's name, a YAML file, or what such a file holds. `changes` apply to every point."""
    blocks = _blocks(grid)
    listed = [block.pop("seed") for block in blocks if "seed" in block]
    if listed and (seeds or "seed" in changes or any(other != listed[0] for other in listed)):
        raise SeqrecError("give the seeds once: in the grid, or with --seed and --seeds")
    keys = _keys(blocks)
    for key, option in (("task", "--task"), ("train.watch", "--set"), ("train.seen", "--set")):
        if key in keys:
            raise SeqrecError(
                f"a grid cannot vary the {key}, as its trials could not be compared; use {option}"
            )
    if both := set(keys) & flat(changes).keys():
        raise SeqrecError(f"{both.pop()} is both in the grid and in --set; drop one of them")
    size = sum(math.prod(map(len, block.values())) for block in blocks) * (
        len(listed[0]) if listed else seeds or 1
    )
    if size > MAX_TRIALS:
        raise SeqrecError(f"the grid has {size:,} trials, and a sweep takes at most {MAX_TRIALS:,}")

    try:
        base = recipes.load_config(model, changes)
    except SeqrecError:  # it needs the grid's values to be whole
        base = None
    given = (
        dict(zip(block, values, strict=True))
        for block in blocks
        for values in itertools.product(*block.values())
    )
    points = _arranged([_point(values, model, changes) for values in given], keys, base)
    valid = [point.config for point in points if point.config]
    if len({config.train.seen for config in valid}) > 1:
        raise SeqrecError("the grid's recipes differ in train.seen; give them one value with --set")
    if len({config.train.watch for config in valid}) > 1:  # all must choose their best epoch alike
        return load_grid(grid, model, {**changes, "train.watch": "served"}, seeds)
    numbers = listed[0] if listed else range(valid[0].seed, valid[0].seed + (seeds or 1))
    checked = [Config.parse(valid[0].model_dump() | {"seed": seed}).seed for seed in numbers]
    return Grid(blocks, list(dict.fromkeys(checked)), points, base)


def _keys(blocks: list[Block]) -> list[str]:
    return list(dict.fromkeys(key for block in blocks for key in block))


def _arranged(points: list[Point], keys: list[str], base: Config | None) -> list[Point]:
    """Each once, with its config's values, in the order of `Grid.points`."""
    distinct: dict[str, Point] = {}
    for point in points:
        if config := point.config:
            resolved = point.values | flat(config.model_dump(mode="json")) | {"model": config.recipe}
            point = Point({key: resolved.get(key) for key in keys}, config, is_base=config == base)
        distinct.setdefault(config.model_dump_json() if config else repr(point.values), point)
    if not any(point.config for point in points):
        raise SeqrecError(f"no point of the grid is valid: {points[0].problem}")
    shuffled = random.Random(0).sample(list(distinct.values()), len(distinct))
    return sorted(shuffled, key=lambda point: not point.is_base)


def _blocks(grid: Any) -> list[Block]:
    source = "the grid"
    if not isinstance(grid, Mapping | list):
        path = BUILT_IN.get(str(grid)) or storage.resolve(grid)
        storage.check_access(path)
        if not path.is_file():
            raise SeqrecError(f"unknown grid {str(grid)!r}: choose {', '.join(BUILT_IN)} or a YAML file")
        grid, source = parse_yaml(path.read_bytes(), str(path)), str(path)
    given = grid if isinstance(grid, list) else [grid]
    if not given or not all(isinstance(block, Mapping) and flat(block) for block in given):
        raise SeqrecError(f"{source} must hold lines such as `train.learning_rate: [0.001, 0.003]`")
    blocks = [
        {
            key: list(values) if isinstance(values, list | tuple | range) else [values]
            for key, values in block.items()
        }
        for block in map(flat, given)
    ]
    for key in (key for block in blocks for key, values in block.items() if not values):
        raise SeqrecError(f"{source} gives no value for {key}")
    return blocks


def _point(values: dict[str, Any], model: storage.PathLike, changes: Mapping[str, Any]) -> Point:
    own = dict(values)
    # `model` alone names recipes; `model.dim` is a setting.
    recipe = own.pop("model") if isinstance(own.get("model"), str) else model
    try:
        return Point(values, recipes.load_config(recipe, {**changes, **own}))
    except SeqrecError as error:
        return Point(values, None, str(error))


def _adapted(point: Point, dataset: Dataset) -> Point:
    try:
        return replace(point, config=point.config and adapted(point.config, dataset))
    except SeqrecError as error:
        return Point(point.values, None, str(error))
