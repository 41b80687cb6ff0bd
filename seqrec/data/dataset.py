"""A prepared dataset on disk. docs/formats.md describes its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from seqrec import storage
from seqrec.data.histories import UNKNOWN
from seqrec.data.shards import read_columns


@dataclass(frozen=True)
class Dataset:
    path: Path
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: storage.PathLike) -> Self:
        folder = storage.resolve(path)
        return cls(folder, storage.read_manifest(folder, "dataset"))

    def __fspath__(self) -> str:
        return str(self.path)

    @property
    def hash(self) -> str:
        return self.manifest["hash"]

    @property
    def shards(self) -> list[Path]:
        return [self.path / "sequences" / name for name in self.manifest["shards"]]

    @property
    def trained_items(self) -> int:
        """How many items occur in the training part. They come first, and a model knows no other."""
        return self.manifest["split"]["trained_items"]

    def model_indices(self) -> np.ndarray:
        """For each item, its index in a model trained on this dataset."""
        indices = np.arange(self.manifest["items"], dtype=np.int32)
        indices[self.trained_items :] = UNKNOWN
        return indices

    def item_ids(self) -> pa.ChunkedArray:
        """The log's id of each item, by index."""
        return read_columns([self.path / "items.parquet"], ["item_id"])["item_id"]

    def item_counts(self) -> np.ndarray:
        """The number of training events of each trained item, by index."""
        counts = read_columns([self.path / "items.parquet"], ["train_events"])["train_events"]
        return counts[: self.trained_items].to_numpy()
