"""Lists made by Ray Data. The driver reads histories and takes results, so workers need no storage."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import ray
import ray.data
import torch

from seqrec.distributed.cluster import is_private
from seqrec.distributed.feed import settle_here
from seqrec.distributed.launch import connected, last_line, worker_device
from seqrec.distributed.partitions import ordered, packed, quiet, unpacked
from seqrec.distributed.placement import Placement
from seqrec.distributed.waiting import wait_for_room
from seqrec.errors import SeqrecError
from seqrec.inference.lists import Lister, Users

WORKER_PIECES = 16
"""For each worker in one execution: enough to spread its fixed cost, few enough to bound its memory."""

logger = logging.getLogger("seqrec")


@contextmanager
def on_ray(lister: Lister, pieces: Iterator[Users], placement: Placement) -> Iterator[Iterator[pa.Table]]:
    """The `table` of each piece, in order. Ray makes a lost one again."""
    first = next(pieces)  # so that a mistake in a log is found before Ray starts
    with connected(placement), quiet():
        settle_here()
        wait_for_room(placement.min_workers, placement.bundle, placement.wait_seconds, logger.info)
        try:
            yield _tables(lister, itertools.chain([first], pieces), placement)
        except ray.exceptions.RayError as error:
            raise SeqrecError(
                f"Ray failed to make the lists: {last_line(error)}; repeat the command"
            ) from error


def _tables(lister: Lister, pieces: Iterator[Users], placement: Placement) -> Iterator[pa.Table]:
    resources, workers = placement.bundle, placement.max_workers
    if is_private() and not placement.cpus_per_worker:
        resources["CPU"] = max(torch.get_num_threads() // workers, 1)
    logger.info(f"Making lists on {workers} Ray worker(s)")
    shipped = ray.put(lister.on(torch.device("cpu")))

    def recommend(batch: pa.Table) -> Iterator[pa.Table]:
        local = ray.get(shipped).on(worker_device(resources, logger.warning))
        for users in unpacked(batch):
            try:
                yield packed(local.table(users))
            except SeqrecError as error:  # as a result, or Ray would print it with a traceback
                yield packed(error)

    while blocks := [ray.put(packed(users)) for users in itertools.islice(pieces, WORKER_PIECES * workers)]:
        lists = ordered(blocks).map_batches(
            recommend,
            batch_size=None,
            batch_format="pyarrow",
            num_cpus=resources["CPU"],
            num_gpus=resources["GPU"],
            compute=ray.data.TaskPoolStrategy(size=workers),
        )
        # Finished first, so that no thread of Ray Data's is at work if the reader stops and Ray ends.
        for block in lists.materialize().to_arrow_refs():
            for result in unpacked(ray.get(block)):
                if isinstance(result, SeqrecError):
                    raise result
                yield result
