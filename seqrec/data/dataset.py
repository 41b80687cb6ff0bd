"""A prepared dataset on disk. docs/formats.md describes its files."""

import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec import storage
from seqrec.data.content_hash import ContentHash
from seqrec.data.facts import Facts
from seqrec.data.histories import EVENT_COLUMNS, UNKNOWN
from seqrec.data.manifest import DatasetManifest
from seqrec.data.shards import read_columns
from seqrec.errors import SeqrecError
from seqrec.storage import Location

UNTOUCHED = "untouched-items.parquet"


class Dataset(storage.Stored):
    manifest_type = DatasetManifest
    manifest: DatasetManifest

    @property
    def hash(self) -> str:
        return self.manifest.hash

    def events_hash(self) -> str:
        """Of the events and of what describes the items: unlike `hash`, the same for any split."""
        content, order = ContentHash(), pc.sort_indices(self.item_column("item_id", untouched=True))
        for name in ("item_id", *self.item_columns):
            content.update(pa.table({name: self.item_column(name, untouched=True).take(order)}))
        ranks = np.argsort(order.to_numpy())
        for shard in self.shards:
            table = read_columns([shard], ["user_id", *EVENT_COLUMNS])
            items = table["items"].combine_chunks()
            by_id = pa.ListArray.from_arrays(items.offsets, ranks[items.values.to_numpy()])
            content.update(table.drop_columns("items").append_column("items", by_id))
        return content.hexdigest()

    def copy_into(self, folder: Path) -> None:
        with storage.local_copy(self.path) as source:
            shutil.copytree(source, folder)

    @property
    def shards(self) -> list[Location]:
        return [self.path / "sequences" / name for name in self.manifest.shards]

    @property
    def trained_items(self) -> int:
        """How many items occur in the training part. They come first, and a model knows no other."""
        return self.manifest.split.trained_items

    def model_indices(self, known: int) -> np.ndarray:
        """For each item, its index in a model that was trained on this dataset and knows that many."""
        indices = np.arange(self.manifest.items, dtype=np.int32)
        indices[known:] = UNKNOWN
        return indices

    def item_ids(self) -> pa.ChunkedArray:
        """The log's id of each item, by index."""
        return self.item_column("item_id")

    def facts(self, rated: bool, held_out_too: bool = False) -> Facts:
        """What a model may know of the training part, or of all events for a refit."""
        column, part = ("events", "all") if held_out_too else ("train_events", "training")
        counts = self.item_column(column).to_numpy()
        scale = self.manifest.ratings[part] if rated else None
        return Facts(counts[counts > 0], self.manifest.users, scale)

    def user_ids(self) -> pa.ChunkedArray:
        """The log's id of each user, by index."""
        return read_columns(self.shards, ["user_id"])["user_id"]

    def targets(self, first_target: int, held_out_too: bool = False) -> int:
        """How many events an epoch predicts, if each history's targets begin at `first_target`, 0 or 1.

        With baskets or target events, it is exact only for 1 and the training part.
        """
        split = self.manifest.split
        events, users = split.train_events, self.manifest.users - split.new_users
        share = split.training_targets / (events - users) if events != users else 1
        if held_out_too:
            events, users = self.manifest.events, self.manifest.users
        return round(share * (events - first_target * users))

    @property
    def item_columns(self) -> list[str]:
        """Which of `title`, `text`, `attributes` and `vector` came with `--items`."""
        return self.manifest.item_columns

    @property
    def item_files(self) -> dict[Location, int]:
        """With their numbers of rows: the log's items, then any that have text but no event."""
        rows = {"items.parquet": self.manifest.items, UNTOUCHED: self.manifest.untouched_items}
        return {self.path / name: count for name, count in rows.items() if count}

    def item_column(self, name: str, untouched: bool = False) -> pa.ChunkedArray:
        """A column of items.parquet, by index. Those from `--items` are null for an item that had nothing.

        With `untouched`, the items without an event follow. They have no counts.
        """
        if name not in ("item_id", "train_events", "events", *self.item_columns):
            raise SeqrecError(f"the items of {self.path} have no {name}; prepare it with --items FILE")
        tables = []
        for file, rows in list(self.item_files.items())[: 1 + untouched]:
            tables.append(read_columns([file], [name]))
            if tables[-1].shape != (rows, 1):
                raise SeqrecError(f"{file} is not this dataset's; prepare the dataset again")
        return pa.concat_tables(tables)[name]
