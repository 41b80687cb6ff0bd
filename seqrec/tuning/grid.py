"""From a grid to its points."""

import itertools
import math
import random
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from seqrec import recipes, storage
from seqrec.config import Config
from seqrec.errors import SeqrecError
from seqrec.settings import flat
from seqrec.yaml_text import parse_yaml

BUILT_IN = {path.stem: path for path in sorted((recipes.FOLDER / "grids").glob("*.yaml"))}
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


def load_grid(grid: Any, model: storage.PathLike, changes: Mapping[str, Any], seeds: int | None) -> Grid:
    """`grid` is a built-in's name, a YAML file, or what such a file holds. `changes` apply to every point."""
    blocks = _blocks(grid)
    listed = [block.pop("seed") for block in blocks if "seed" in block]
    if listed and (seeds or "seed" in changes or any(other != listed[0] for other in listed)):
        raise SeqrecError("give the seeds once: in the grid, or with --seed and --seeds")
    keys = list(dict.fromkeys(key for block in blocks for key in block))
    if "task" in keys:
        raise SeqrecError("a grid cannot vary the task, as its trials could not be compared; use --task")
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
    points: dict[str, Point] = {}
    for block in blocks:
        for values in itertools.product(*block.values()):
            point = _point(dict(zip(block, values, strict=True)), keys, model, changes, base)
            same = point.config.model_dump_json() if point.config else repr(point.values)
            points.setdefault(same, point)
    shuffled = random.Random(0).sample(list(points.values()), len(points))
    if not (valid := [point.config for point in shuffled if point.config]):
        raise SeqrecError(f"no point of the grid is valid: {next(iter(points.values())).problem}")
    numbers = listed[0] if listed else range(valid[0].seed, valid[0].seed + (seeds or 1))
    checked = [Config.parse(valid[0].model_dump() | {"seed": seed}).seed for seed in numbers]
    return Grid(blocks, list(dict.fromkeys(checked)), sorted(shuffled, key=lambda point: not point.is_base))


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


def _point(
    values: dict[str, Any],
    keys: list[str],
    model: storage.PathLike,
    changes: Mapping[str, Any],
    base: Config | None,
) -> Point:
    own = dict(values)
    # `model` alone names recipes; `model.dim` is a setting.
    recipe = own.pop("model") if isinstance(own.get("model"), str) else model
    try:
        config = recipes.load_config(recipe, {**changes, **own})
    except SeqrecError as error:
        return Point(values, None, str(error))
    resolved = flat(config.model_dump(mode="json")) | {"model": config.recipe}
    return Point({key: resolved.get(key, values.get(key)) for key in keys}, config, is_base=config == base)
