"""A log as partitions, each a run of users that fits in memory. Every step of preparing works on one."""

import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Protocol, Self, TypeVar

import numpy as np
import pyarrow as pa

from seqrec.ingest.sequences import Sequences
from seqrec.ingest.workspace import Workspace, load_table, save_table

Result = TypeVar("Result")
Marker = Callable[[Sequences], np.ndarray]
"""Marks the events to keep."""


class Tables(Protocol):
    """Where the partitions are kept and worked on: in this process, or on a cluster."""

    def map(self, step: Callable[[pa.Table], Result]) -> Iterator[Result]:
        """The step's result for each partition that has a user, in order."""

    def transform(self, step: Callable[[pa.Table], pa.Table]) -> Self:
        """What the step makes of each partition. The old ones may not be used again."""


@dataclass(frozen=True)
class LocalTables:
    """In the workspace's folder, worked on by its threads."""

    work: Workspace
    readers: Sequence[Callable[[], pa.Table]]
    files: Sequence[Path]
    """What the readers read."""

    def map(self, step: Callable[[pa.Table], Result]) -> Iterator[Result]:
        return self.work.in_threads(lambda read: step(read()), self.readers)

    def transform(self, step: Callable[[pa.Table], pa.Table]) -> Self:
        def saved(table: pa.Table) -> Path | None:
            return save_table(made, self.work.folder / uuid.uuid4().hex) if len(made := step(table)) else None

        files = list(filter(None, self.map(saved)))
        for file in self.files:
            file.unlink()
        return type(self)(self.work, [partial(load_table, file) for file in files], files)


@dataclass(frozen=True)
class Partitions:
    """Tables that hold `Sequences`."""

    tables: Tables

    def map(self, step: Callable[[Sequences], Result]) -> Iterator[Result]:
        return self.tables.map(lambda table: step(Sequences.from_table(table)))

    def keep(self, marker: Marker) -> Self:
        """Only the marked events. These partitions may not be used again."""

        def kept(table: pa.Table) -> pa.Table:
            part = Sequences.from_table(table)
            return part.keep(marker(part)).table()

        return type(self)(self.tables.transform(kept))
