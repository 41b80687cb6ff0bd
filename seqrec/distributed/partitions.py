"""A log's partitions as the rows of a Ray Data dataset, so that a cluster runs each step of preparing."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self

import pyarrow as pa
import ray.data

from seqrec.distributed.cluster import connect, log_level
from seqrec.distributed.feed import mapped, packed, values
from seqrec.errors import SeqrecError
from seqrec.ingest.partitions import Tables

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class RayTables:
    rows: ray.data.Dataset

    def map[Result](self, step: Callable[[pa.Table], Result]) -> Iterator[Result]:
        return values(self._each(step))

    def transform(self, step: Callable[[pa.Table], pa.Table]) -> Self:
        return type(self)(self._each(step).materialize())

    def _each(self, step: Callable[[pa.Table], object]) -> ray.data.Dataset:
        return mapped(self.rows, lambda tables: map(step, filter(len, tables)))


@contextmanager
def spread(local: Tables, address: str | None) -> Iterator[Tables]:
    """The partitions on Ray. They stay here if it has no CPU free: preparing does not wait for a node."""
    with connect(address, cpus=1, gpus=0), log_level("ray.data", logging.ERROR):
        if ray.available_resources().get("CPU", 0) < 1:
            logger.info("The cluster has no CPU free, so the log is prepared in this process")
            yield local
            return
        rows = ray.data.from_arrow_refs([ray.put(table) for table in local.map(packed)])
        logger.info(f"Preparing {rows.num_blocks()} partitions of users on Ray")
        try:
            yield RayTables(rows)
        except ray.exceptions.RayTaskError:
            raise
        except ray.exceptions.RayError as error:
            raise SeqrecError(
                f"Ray lost a partition ({type(error).__name__}); repeat the command, "
                "or prepare in this process with --partitions 1"
            ) from error
