"""A group of workers that takes the room that is free, and makes way for a larger one when more comes.

Train's own elastic policy counts nodes that other jobs hold, waits without end below its minimum, and
resizes between checkpoints.
"""

import time
from collections.abc import Mapping

import ray

from seqrec.distributed import internals
from seqrec.distributed.capacity import NodeType, room
from seqrec.distributed.placement import Placement

RESIZE_SECONDS = 60.0
"""A group trains at least this long before it grows, since a new one takes a while to start."""
_RELEASE_SECONDS = 3.0


class Regroup(Exception):
    """Raised by the first worker, just after a checkpoint."""


def group_size(placement: Placement, bundle: Mapping[str, float]) -> int:
    """Call once there is room for the least number. What was just released takes a moment to show as free."""
    deadline, free = time.monotonic() + _RELEASE_SECONDS, placement.min_workers
    while free < placement.max_workers and time.monotonic() < deadline:
        time.sleep(0.2)
        nodes = internals.free_resources()
        free = room((NodeType(name, resources, 1) for name, resources in nodes.items()), bundle)
    return min(max(free, placement.min_workers), placement.max_workers)


@ray.remote
class _Seat:
    def taken(self) -> None:
        pass


class Growth:
    """An idle actor for each missing worker: the autoscaler sees its request, and it keeps the room it gets.

    The actors end with the worker that made them.
    """

    def __init__(self, missing: int, bundle: Mapping[str, float], after_seconds: float) -> None:
        seat = _Seat.options(  # type: ignore[attr-defined]
            num_cpus=bundle["CPU"], num_gpus=bundle["GPU"], scheduling_strategy="DEFAULT", max_restarts=-1
        )
        self.seats = [seat.remote() for _ in range(missing)]
        self.answers = [seat.taken.remote() for seat in self.seats]
        self.earliest = time.monotonic() + after_seconds

    def check(self) -> None:
        if time.monotonic() > self.earliest and ray.wait(self.answers, timeout=0)[0]:
            raise Regroup
