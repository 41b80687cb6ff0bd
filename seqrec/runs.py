"""A finished run: its metrics, and recommendations from its model."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.data.log_options import LogOptions
from seqrec.data.shards import read_columns
from seqrec.devices import default_device
from seqrec.errors import SeqrecError
from seqrec.serving.bundle import Bundle
from seqrec.serving.lists import ListOptions, Users, list_tables, write_lists
from seqrec.serving.ranker import Seen

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Run:
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: storage.PathLike) -> Self:
        folder = storage.resolve(path)
        return cls(folder, storage.read_manifest(folder, "run"))

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        return storage.read_json(self.path / "metrics.json")

    @cached_property
    def bundle(self) -> Bundle:
        return Bundle.load(self.path / "model", default_device())

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that the run was trained on."""
        folder = self.path / self.manifest["dataset"]
        fix = "put it back, or give the histories with --log or --history"
        if not folder.exists():
            raise SeqrecError(f"the run's dataset is no longer at {folder}; {fix}")
        dataset = Dataset.open(folder)
        if dataset.hash != self.manifest["dataset_hash"]:
            raise SeqrecError(f"{folder} no longer holds the dataset that the run was trained on; {fix}")
        return dataset

    def recommend(self, history: Sequence[str] | None = None, **options: Any) -> pa.Table:
        """`user_id`, `rank`, `item_id` and `score`, as one table. Takes the arguments of `lists`."""
        return pa.concat_tables(self.lists(history, **options))

    def write_recommendations(
        self, out: storage.PathLike, history: Sequence[str] | None = None, **options: Any
    ) -> None:
        """Stream the lists to a .parquet or .csv file. Takes the arguments of `lists`."""
        path, log = storage.resolve(out), options.get("log")
        if isinstance(log, str | Path) and storage.resolve(log) == path:
            raise SeqrecError(f"the lists would overwrite the log {path}; choose another --out")
        rows = write_lists(self.lists(history, **options), path)
        logger.info(f"Wrote {rows:,} recommendations to {path}")

    def lists(
        self,
        history: Sequence[str] | None = None,
        *,
        user: str | None = None,
        log: Any = None,
        columns: dict[str, str | None] | None = None,
        k: int = 10,
        seen: Seen | None = None,
    ) -> Iterator[pa.Table]:
        """Top-k lists, in tables of bounded size.

        For one `history` of item ids, oldest first; or for one `user`; or for every user. Users'
        histories come from `log` if it is given, read with `columns` such as {"user": "visitor"}, and
        otherwise from the run's dataset, held-out events included. `seen` keeps or drops the items
        already in a history; by default, whichever did better on validation.
        """
        options = ListOptions.parse({"k": k, "seen": seen})
        if history is not None and (user is not None or log is not None):
            raise SeqrecError("--history is a whole history; it cannot be combined with --user or --log")
        if history is not None:
            groups = iter([self._typed(history)])
        elif log is not None:
            groups = self._from_log(log, LogOptions.parse(columns or {}), user)
        else:
            groups = self._stored(user)
        return list_tables(self.bundle, groups, options)

    def samples(
        self, users: int = 3, k: int = 5, seen: Seen | None = None
    ) -> list[tuple[str, list[str], list[str]]]:
        """A few users, each with their latest `k` items and their top `k`."""
        ids = self.dataset.item_ids()
        samples = []
        for row in read_columns(self.dataset.shards[:1], ["user_id", "items"])[:users].to_pylist():
            top = self.recommend(user=row["user_id"], k=k, seen=seen)["item_id"]
            samples.append((row["user_id"], ids.take(row["items"][-k:]).to_pylist(), top.to_pylist()))
        return samples

    def _typed(self, history: Sequence[str]) -> Users:
        if isinstance(history, str) or not len(history):
            raise SeqrecError("a history is a list of one or more item ids, oldest first")
        ids = [str(item) for item in history]
        items = self.bundle.indices(pa.array(ids))
        unknown = ", ".join(repr(ids[i]) for i in np.flatnonzero(items == UNKNOWN)[:10])
        if (items == UNKNOWN).all():
            example = self.bundle.item_ids[0].as_py()
            raise SeqrecError(
                f"the model knows no item of this history ({unknown}); its ids look like {example!r}"
            )
        if unknown:
            logger.warning(f"Skipped the items that the model was not trained on: {unknown}")
        return pa.nulls(1, pa.string()), Histories(items, np.array([0, len(items)]))

    def _stored(self, user: str | None) -> Iterator[Users]:
        tables = (read_columns([shard], ["user_id", "items"]) for shard in self.dataset.shards)
        indices = self.dataset.model_indices()
        for table in _of_user(tables, user, "the run's dataset"):
            yield table["user_id"], Histories.from_arrow(table["items"]).recode(indices)

    def _from_log(self, log: Any, options: LogOptions, user: str | None) -> Iterator[Users]:
        from seqrec.data.log import read_sequences  # DuckDB is needed for raw logs only

        events = known = strangers = 0
        for table in _of_user(read_sequences(log, options), user, "the log"):
            ids = table["item_ids"].combine_chunks()
            indices = pa.ListArray.from_arrays(ids.offsets, self.bundle.indices(ids.values))
            whole = Histories.from_arrow(pa.chunked_array([indices]))
            histories = whole.known()
            events, known = events + len(whole.items), known + len(histories.items)
            strangers += int((histories.lengths == 0).sum())
            yield table["user_id"], histories
        if not known and user is None:
            example = self.bundle.item_ids[0].as_py()
            raise SeqrecError(f"the model knows no item of this log; its ids look like {example!r}")
        if known < events:
            logger.warning(
                f"Skipped {events - known:,} of {events:,} events: the model was not trained on their items"
            )
        if strangers:
            logger.warning(f"{strangers:,} user(s) have no known item, and get the most popular items")


def _of_user(tables: Iterator[pa.Table], user: str | None, source: str) -> Iterator[pa.Table]:
    """All the tables, or just one user's row."""
    if user is None:
        yield from tables
        return
    for table in tables:
        if len(row := table.filter(pc.equal(table["user_id"], str(user)))):
            yield row
            return
    raise SeqrecError(f"there is no user {user!r} in {source}; for a new user, give --history")
