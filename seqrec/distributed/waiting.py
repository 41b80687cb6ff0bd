"""Waiting for a running cluster to make room, but never for room that cannot come."""

import time
from collections.abc import Callable, Mapping

import ray

from seqrec.distributed import internals
from seqrec.distributed.capacity import NodeType, describe, room
from seqrec.errors import ClusterError

STALL_SECONDS = 20
"""How long an autoscaler may see a request, and launch nothing, before that counts as a refusal."""


def live_nodes() -> list[NodeType]:
    return [NodeType(node["NodeID"], node["Resources"], 1) for node in ray.nodes() if node["Alive"]]


class Watch:
    """Raises once a request is seen to be hopeless. Nodes that are merely busy are waited for."""

    def __init__(self, workers: int, bundle: Mapping[str, float], patience: float) -> None:
        self.workers, self.bundle, self.patience = workers, bundle, patience
        self.had_room = self.had_hope = time.monotonic()

    def check(self) -> None:
        now, live = time.monotonic(), room(live_nodes(), self.bundle)
        if live >= self.workers:
            self.had_room = self.had_hope = now
            return
        asked = describe(self.workers, self.bundle)
        if internals.may_grow(self.workers, self.bundle):
            self.had_hope = now
        if now - self.had_hope > STALL_SECONDS:
            raise ClusterError(
                f"the job asks for {asked}, but this cluster can never hold that many (now it holds {live}); "
                "lower --workers, --gpus-per-worker or --cpus-per-worker, or give the cluster more nodes"
            )
        if now - self.had_room > self.patience:
            raise ClusterError(
                f"the job asks for {asked}, but after {self.patience:g} s the cluster holds {live}; "
                "see `ray status` for the cause, or raise --wait-seconds, and repeat the command"
            )


def wait_for_room(
    workers: int, bundle: Mapping[str, float], patience: float, tell: Callable[[str], None]
) -> None:
    """Return once the workers could start. Meanwhile the autoscaler sees the request."""
    group = ray.util.placement_group([{name: amount for name, amount in bundle.items() if amount}] * workers)
    try:
        watch = Watch(workers, bundle, patience)
        if not group.wait(2):
            watch.check()
            tell(f"Waiting for room for {describe(workers, bundle)}")
            while not group.wait(2):
                watch.check()
    finally:
        ray.util.remove_placement_group(group)
