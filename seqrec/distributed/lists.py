"""Lists made by Ray Data. The driver reads histories and takes results, so workers need no storage."""

import itertools
import logging
from collections.abc import Iterator
from contextlib import contextmanager

import pyarrow as pa
import ray.data
import torch

from seqrec.distributed.cluster import log_level
from seqrec.distributed.feed import mapped, packed, unpacked
from seqrec.distributed.launch import connected, last_line, worker_bundle, worker_device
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
    with connected(placement), log_level("ray.data", logging.ERROR):
        wait_for_room(placement.min_workers, placement.bundle, placement.wait_seconds, logger.info)
        try:
            yield _tables(lister, itertools.chain([first], pieces), placement)
        except ray.exceptions.RayError as error:
            raise SeqrecError(
                f"Ray failed to make the lists: {last_line(error)}; repeat the command"
            ) from error


def _tables(lister: Lister, pieces: Iterator[Users], placement: Placement) -> Iterator[pa.Table]:
    bundle, workers = worker_bundle(placement), placement.max_workers
    logger.info(f"Making lists on {workers} Ray worker(s)")
    shipped = ray.put(lister.on(torch.device("cpu")))

    def recommend(groups: Iterator[Users]) -> Iterator[pa.Table]:
        return map(ray.get(shipped).on(worker_device(bundle, logger.warning)).table, groups)

    pool = ray.data.TaskPoolStrategy(size=workers)
    while blocks := [ray.put(packed(users)) for users in itertools.islice(pieces, WORKER_PIECES * workers)]:
        rows = ray.data.from_arrow_refs(blocks)
        lists = mapped(rows, recommend, num_cpus=bundle["CPU"], num_gpus=bundle["GPU"], compute=pool)
        # Finished first, so that no thread of Ray Data's is at work if the reader stops and Ray ends.
        yield from unpacked(map(ray.get, lists.materialize().to_arrow_refs()))
