"""Write a dataset's items and shards. How the users were partitioned leaves no trace in them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec.data.content_hash import ContentHash
from seqrec.data.dataset import UNTOUCHED
from seqrec.data.histories import EVENT_COLUMNS, ITEM, TIME
from seqrec.ingest.log import in_shards
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.sequences import Sequences
from seqrec.ingest.splits import Split
from seqrec.ingest.workspace import Workspace

SHARD_EVENTS = 250_000
_FEW_VALUES = [f"{name}.list.element" for name, column in EVENT_COLUMNS.items() if column not in (ITEM, TIME)]

Moments = tuple[int, float, float, float, float]
"""Of some ratings: their number, mean, variance, lowest and highest."""


def write_files(
    partitions: Partitions,
    items: pa.Table,
    untouched: pa.Table,
    indices: np.ndarray,
    split: Split,
    folder: Path,
    work: Workspace,
) -> dict[str, Any]:
    """`indices` has the index in `items` for each number in the partitions. Returns manifest entries."""

    def finished(part: Sequences) -> pa.Table:
        lists = split.baskets.finished(part).lists
        table = replace(part, lists=lists | {"items": indices[part.items]}).table()
        train, validation = split.ends(part)
        return table.append_column("train_end", [train]).append_column("validation_end", [validation])

    def numbered() -> Iterator[tuple[str, pa.Table]]:
        users = 0
        for number, shard in enumerate(in_shards(partitions.map(finished), SHARD_EVENTS)):
            shard = shard.append_column(
                "user", [np.arange(users, users := users + len(shard), dtype=np.int32)]
            )
            content.update(shard)
            yield f"part-{number:05d}.parquet", shard

    def write(named: tuple[str, pa.Table]) -> tuple[str, dict[str, Moments]]:
        name, shard = named
        pq.write_table(shard, folder / "sequences" / name, use_dictionary=_FEW_VALUES)
        return name, dict(_rating_moments(shard)) if "ratings" in shard.column_names else {}

    (folder / "sequences").mkdir(parents=True)
    content, shards, ratings = ContentHash(), [], defaultdict(list)
    content.update(items)
    pq.write_table(items, folder / "items.parquet")
    if len(untouched):
        content.update(untouched.rename_columns([f"untouched.{name}" for name in untouched.column_names]))
        pq.write_table(untouched, folder / UNTOUCHED)
    for name, of_parts in work.in_threads(write, numbered()):
        shards.append(name)
        for part, moments in of_parts.items():
            ratings[part].append(moments)
    scales = {part: _scale(moments) for part, moments in ratings.items()}
    return {"ratings": scales, "shards": shards, "hash": content.hexdigest()}


def _rating_moments(shard: pa.Table) -> Iterator[tuple[str, Moments]]:
    users = Sequences.from_table(shard.select(["user_id", "ratings"]))
    ratings = users.lists["ratings"].astype(float)
    train, early = (users.before(shard[end].to_numpy()) for end in ("train_end", "validation_end"))
    parts = {"training": train, "validation": early & ~train, "test": ~early, "all": np.ones_like(train)}
    for part, marks in parts.items():
        if len(values := ratings[marks & np.isfinite(ratings)]):
            yield part, (len(values), values.mean(), values.var(), values.min(), values.max())


def _scale(of_shards: list[Moments]) -> dict[str, float]:
    counts, means, variances, lows, highs = np.array(of_shards).T
    mean = np.average(means, weights=counts)
    deviation = np.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))
    return {"mean": mean, "deviation": deviation, "low": lows.min(), "high": highs.max()}
