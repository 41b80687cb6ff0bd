"""The papers' own figures, from the files beside this one."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import yaml

ROUNDING = 0.0001
"""The most by which a difference of two printed figures can be off."""


@dataclass(frozen=True)
class Quoted:
    value: float
    dataset: str
    second_hand: bool
    doubtful: bool
    """An NDCG of a row that cannot be right."""


def quoted(paper: str, table: str, dataset: str, method: str, scope: str, metric: str) -> Quoted | None:
    """A figure of the test part."""
    content = _content(paper)
    figures = content["tables"].get(table, {})
    row = dict(zip(figures.get("metrics", ()), figures.get(dataset, {}).get(method, ()), strict=False))
    if scope != content["scope"] or metric not in row:
        return None
    doubtful = metric.startswith("ndcg") and not is_possible(row)
    return Quoted(row[metric], dataset, content.get("second_hand", False), doubtful)


def counts(paper: str, dataset: str) -> list[int] | None:
    """Users, items and events."""
    return _content(paper).get("counts", {}).get(dataset)


def is_possible(row: dict[str, float]) -> bool:
    """With one target a user, a hit at ranks 11 to 20 adds between 1/log₂21 and 1/log₂12 to NDCG."""
    if "hr@10" not in row:
        return True
    hits, gain = row["hr@20"] - row["hr@10"], row["ndcg@20"] - row["ndcg@10"]
    return (
        (hits - ROUNDING) / math.log2(21) - ROUNDING <= gain <= (hits + ROUNDING) / math.log2(12) + ROUNDING
    )


@cache
def _content(paper: str) -> dict[str, Any]:
    return yaml.safe_load(Path(__file__).with_name(f"{paper}.yaml").read_bytes())
