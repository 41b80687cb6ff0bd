"""The papers' data sets: where they are looked for, and how each is split."""

from collections import defaultdict
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_columns
from seqrec.errors import SeqrecError
from seqrec.ingest.options import PrepareOptions
from seqrec.registry import Task
from seqrec.scratch import scratch_folder
from seqrec.storage import Location

SUBFOLDERS = ("ufrec", "ratings")
"""Searched after the data folder itself."""


@dataclass(frozen=True)
class Place:
    """A log, or a prepared dataset. The last part of its path may be a pattern."""

    path: str
    items: str | None = None
    ratings_only: bool = False
    """Whether it may be one of Amazon's files of ratings, which have no header."""


@dataclass(frozen=True)
class Source:
    name: str
    title: str
    task: Task
    protocol: Mapping[str, Any]
    places: tuple[Place, ...]
    """In order of preference."""
    stands_in_for: str | None = None
    """The paper's own set, if this one is not in it."""

    @property
    def key(self) -> str:
        return f"{self.name}-{self.protocol['split']}"

    def find(self, data: Location) -> tuple[Location, dict[str, Any]] | None:
        """The log, and the options that reading it takes."""
        for place in self.places:
            for folder in (data, *(data / name for name in SUBFOLDERS)):
                if _is_there(log := folder / place.path):
                    options = _columns_of_ratings(log) if place.ratings_only else {}
                    if place.items and (folder / place.items).is_file():
                        options["items"] = folder / place.items
                    return log, options
        return None

    def prepare(self, log: Location, options: Mapping[str, Any], out: Location) -> Dataset:
        """A dataset that is already prepared is split anew."""
        from seqrec.ingest.prepare import prepare

        with scratch_folder() as scratch:
            if (log / storage.MANIFEST).is_file():
                log, options = _as_log(Dataset.open(log), scratch)
            return prepare(log, out, PrepareOptions.parse({**options, **self.protocol, "ties": "ordered"}))


def _is_there(path: Location) -> bool:
    if "*" not in path.name:
        return path.is_file() or (path / storage.MANIFEST).is_file()
    return path.parent.is_dir() and any(fnmatchcase(p.name, path.name) for p in storage.listing(path.parent))


def _columns_of_ratings(log: Location) -> dict[str, Any]:
    """A header's names count if there are any."""
    from seqrec.ingest.columns import Reading
    from seqrec.ingest.readers.source import open_source

    with suppress(SeqrecError):  # preparing meets it again, unless the header is all that is missing
        if "time" in open_source(log, Reading(PrepareOptions())).columns:
            return {}
    return {"user": 1, "item": 2, "rating": 3, "time": 4}


def _as_log(dataset: Dataset, folder: Path) -> tuple[Path, dict[str, Any]]:
    ids = dataset.item_ids()
    (log := folder / "events").mkdir()
    for shard in dataset.shards:
        users = read_columns([shard], ["user_id", "items", "timestamps", "ratings"])
        events = {
            "user_id": users["user_id"].take(pc.list_parent_indices(users["items"])),
            "item_id": ids.take(pc.list_flatten(users["items"])),
        }
        if "timestamps" in users.column_names:
            events["time"] = pc.list_flatten(users["timestamps"]).cast(pa.timestamp("us"))
        if "ratings" in users.column_names:
            events["rating"] = pc.list_flatten(users["ratings"])
        pq.write_table(pa.table(events), log / shard.name)
    if not dataset.item_columns:
        return log, {}
    items = {name: dataset.item_column(name) for name in ["item_id", *dataset.item_columns]}
    fields: dict[str, list[list[str]]] = defaultdict(lambda: [[] for _ in range(len(ids))])
    for row, tokens in enumerate(items.pop("attributes").to_pylist() if "attributes" in items else ()):
        for name, _, value in (token.partition("=") for token in tokens or ()):
            fields[name][row].append(value)
    pq.write_table(pa.table(items | fields), folder / "items.parquet")
    return log, {"items": folder / "items.parquet", "items_attributes": list(fields) or None}


def _amazon(category: str) -> tuple[Place, ...]:
    """What `seqrec data` prepares, what it downloads, and that file alone."""
    name, file = f"amazon2014-{category}", f"reviews_{category}_5.json.gz"
    return Place(name), Place(f"{name}/{file}"), Place(file)


def _next_item(name: str, *others: Place, first: tuple[str, ...] = ()) -> Source:
    places = (Place(path, f"side/{name}_items.tsv.gz") for path in (*first, f"{name}.txt"))
    return Source(name, name.title(), "ranking", {"split": "leave-one-out"}, (*places, *others))


def _top_five(name: str, title: str, category: str, *first: str) -> Source:
    files = (Place(path, ratings_only=True) for path in (*first, f"ratings_{category}.csv"))
    protocol = {"split": "user-fraction", "min_user_events": 10}
    return Source(name, title, "ranking", protocol, (*files, *_amazon(category)))


def _rated(name: str, title: str, *places: Place) -> Source:
    return Source(name, title, "rating", {"split": "time"}, places, None if name == "netflix" else "netflix")


_VIDEO = "Amazon_Instant_Video"
SOURCES = {
    "ufrec": (
        _next_item("office", *_amazon("Office_Products"), first=("side/office_timestamps.tsv.gz",)),
        _next_item("beauty", *_amazon("Beauty")),
        _next_item("sports", *_amazon("Sports_and_Outdoors")),
        _next_item("yelp", Place("yelp")),
    ),
    "s2pnm": (
        _rated("movietweetings", "MovieTweetings", Place("movietweetings-100k/ratings.dat")),
        _rated("video", "Instant Video", Place("amazon-instant-video/ratings_5core.csv"), *_amazon(_VIDEO)),
        _rated(
            "netflix",
            "Netflix",
            *(Place(f"netflix/{files}") for files in ("combined_data_*", "training_set/mv_*", "mv_*")),
            Place("netflix"),
        ),
        _top_five("video", "Instant Video", _VIDEO, "amazon-instant-video/ratings_users5.csv"),
        _top_five("baby", "Baby", "Baby"),
    ),
}
