"""A prepared dataset on disk. docs/formats.md describes its files."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from seqrec import storage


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
        """How many items occur in the training part. They have the lowest indices, and a model knows no other."""
        return self.manifest["split"]["trained_items"]

    def item_ids(self) -> pa.ChunkedArray:
        """The log's id of each trained item, by index."""
        return self._trained("item_id")

    def item_counts(self) -> np.ndarray:
        """The number of training events of each trained item, by index."""
        return self._trained("train_events").to_numpy()

    def _trained(self, column: str) -> pa.ChunkedArray:
        return pq.ParquetFile(self.path / "items.parquet").read([column])[column][: self.trained_items]
