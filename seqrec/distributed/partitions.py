"""A log's partitions as the rows of a Ray Data dataset, so that a cluster runs each step of preparing."""

import logging
import pickle
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import pyarrow as pa
import ray
import ray.data

from seqrec.distributed.cluster import connect
from seqrec.distributed.feed import settle_here
from seqrec.errors import SeqrecError
from seqrec.ingest.partitions import Tables

Result = TypeVar("Result")

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class RayTables:
    """Each partition, and each result, is one row, so that no resizing of blocks can take it apart."""

    rows: ray.data.Dataset

    def map(self, step: Callable[[pa.Table], Result]) -> Iterator[Result]:
        for batch in self._each(step).iter_batches(batch_size=None, batch_format="pyarrow"):
            yield from unpacked(batch)

    def transform(self, step: Callable[[pa.Table], pa.Table]) -> Self:
        return type(self)(self._each(step).materialize())

    def _each(self, step: Callable[[pa.Table], object]) -> ray.data.Dataset:
        def prepare_partition(batch: pa.Table) -> Iterator[pa.Table]:
            for table in filter(len, unpacked(batch)):
                yield packed(step(table))

        return self.rows.map_batches(prepare_partition, batch_size=None, batch_format="pyarrow")


def packed(value: object) -> pa.Table:
    return pa.table({"value": pa.array([pickle.dumps(value, protocol=5)], pa.large_binary())})


def unpacked(batch: pa.Table) -> Iterator[Any]:
    return (pickle.loads(cell.as_buffer()) for column in batch.columns for cell in column)


def ordered(blocks: list[ray.ObjectRef]) -> ray.data.Dataset:
    rows = ray.data.from_arrow_refs(blocks)
    rows.context.execution_options.preserve_order = True
    rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
    return rows


@contextmanager
def quiet() -> Iterator[None]:
    """Ray Data would print a line for each execution."""
    chatter = logging.getLogger("ray.data")
    with ExitStack() as stack:
        stack.callback(chatter.setLevel, chatter.level)
        chatter.setLevel(logging.ERROR)
        yield


@contextmanager
def spread(local: Tables, address: str | None) -> Iterator[Tables]:
    """The partitions on Ray. They stay here if it has no CPU free: preparing does not wait for a node."""
    with connect(address, cpus=1, gpus=0), quiet():
        if ray.available_resources().get("CPU", 0) < 1:
            logger.info("The cluster has no CPU free, so the log is prepared in this process")
            yield local
            return
        settle_here()
        rows = ordered([ray.put(table) for table in local.map(packed)])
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
