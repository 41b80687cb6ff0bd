"""Steps that Ray Data runs on Python values, in order, and the feed of training that is made of them.

Each value is one row, so that no resizing of blocks can take it apart.
"""

import itertools
import os
import pickle
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import ray.data

from seqrec.distributed.cluster import this_node
from seqrec.errors import SeqrecError

EXECUTION_TASKS = 16
"""Tasks in one execution: enough to spread its fixed cost, few enough to bound its memory."""


def packed(value: object) -> pa.Table:
    return pa.table({"value": pa.array([pickle.dumps(value, protocol=5)], pa.large_binary())})


def unpacked(blocks: Iterable[pa.Table]) -> Iterator[Any]:
    for cell in (cell for block in blocks for column in block.columns for cell in column):
        if isinstance(value := pickle.loads(cell.as_buffer()), Exception):
            raise value
        yield value


def mapped(rows: ray.data.Dataset, steps: Callable[[Iterator], Iterable], **options: Any) -> ray.data.Dataset:
    """`steps` turns a block's values into its results. `options` are those of `map_batches`."""

    def run(block: pa.Table) -> Iterator[pa.Table]:
        try:
            yield from map(packed, steps(unpacked([block])))
        except (SeqrecError, OSError) as error:  # as a result, or Ray would print it with a traceback
            yield packed(error)

    rows.context.execution_options.preserve_order = True
    rows.context.enable_progress_bars = rows.context.print_on_execution_start = False
    return rows.map_batches(run, batch_size=None, batch_format="pyarrow", **options)


def values(rows: ray.data.Dataset) -> Iterator[Any]:
    """Raises the error that a step has met."""
    return unpacked(rows.iter_batches(batch_size=None, batch_format="pyarrow"))


def read_ahead[Work, Result](task: Callable[[Work], Result], work: Iterable[Work]) -> Iterator[Result]:
    """One task at a time, a bounded stretch ahead of the Train worker that calls this."""
    os.environ["RAY_DATA_USAGE_DISABLED"] = "1"  # or a lasting actor would keep this node from being idle
    # The workers may hold every CPU of the cluster, and a task that asked for one would never start.
    # This node is known to reach the dataset, and is where the results are wanted.
    options = {"num_cpus": 0, "label_selector": this_node(), "compute": ray.data.TaskPoolStrategy(size=1)}
    for pieces in itertools.batched(work, EXECUTION_TASKS):
        rows = ray.data.from_blocks(list(map(packed, pieces)))
        yield from values(mapped(rows, partial(map, task), **options))
