"""Running a job on a group of Ray Train workers."""

import math
import os
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import ray
import torch

from seqrec.distributed.cluster import PRIVATE_FOLDER_VARIABLE, connect
from seqrec.distributed.placement import Placement
from seqrec.distributed.runtime import RayRuntime
from seqrec.errors import SeqrecError
from seqrec.progress import Advance, Event
from seqrec.runtime import Runtime

Result = TypeVar("Result")


def launch(
    job: Callable[[Runtime], Result], placement: Placement, listener: Callable[[Event], None]
) -> Result:
    """Run `job` on every worker, and return what the first one returns."""
    workers, gpus = placement.workers or 1, placement.gpus_per_worker or 0
    with connect(placement.address, cpus=workers * (placement.cpus_per_worker or 1), gpus=workers * gpus):
        from ray import train
        from ray.train.torch import TorchTrainer
        from ray.train.v2._internal.exceptions import WorkerHealthCheckFailedError

        from seqrec.distributed.rendezvous import ProcessGroupConfig

        # Workers share out this machine's cores; a cluster's are not ours to take unasked.
        private = PRIVATE_FOLDER_VARIABLE in os.environ
        cpus = placement.cpus_per_worker or (max(torch.get_num_threads() // workers, 1) if private else 1)
        # Train insists on a folder of its own, but nothing of ours is kept there.
        with _relayed(listener) as send, tempfile.TemporaryDirectory(prefix="seqrec-train-") as scratch:
            trainer = TorchTrainer(
                lambda: _work(job, cpus, gpus > 0, send),
                # NCCL refuses two workers on one GPU.
                torch_config=ProcessGroupConfig(backend="nccl" if gpus == 1 else "gloo"),
                scaling_config=train.ScalingConfig(
                    num_workers=workers, use_gpu=gpus > 0, resources_per_worker={"CPU": cpus, "GPU": gpus}
                ),
                run_config=train.RunConfig(storage_path=scratch),
            )
            try:
                return trainer.fit().return_value
            except train.WorkerGroupError as error:
                for failure in error.worker_failures.values():
                    if isinstance(failure, SeqrecError | OSError):
                        raise failure from None
                if any(isinstance(f, WorkerHealthCheckFailedError) for f in error.worker_failures.values()):
                    raise SeqrecError(
                        "a Ray worker died, perhaps for lack of memory; repeat the command to resume"
                    ) from error
                raise


def _work(
    job: Callable[[Runtime], Result], cpus: float, on_gpu: bool, send: Callable[[Event], None]
) -> Result:
    from ray import train
    from ray.train.torch import get_device

    torch.set_num_threads(math.ceil(cpus))
    context, device = train.get_context(), get_device() if on_gpu else torch.device("cpu")
    return job(RayRuntime(device, send, "ray", context.get_world_rank(), context.get_world_size()))


@contextmanager
def _relayed(listener: Callable[[Event], None]) -> Iterator[Callable[[Event], None]]:
    """A function that workers call to have `listener` called here. Train's own reports are barriers."""
    from ray.util.queue import Queue

    here = ray.util.scheduling_strategies.NodeAffinitySchedulingStrategy(
        ray.get_runtime_context().get_node_id(), soft=False
    )
    queue: Any = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})

    def relay() -> None:
        while (event := queue.get()) is not None:
            listener(event)

    def send(event: Event) -> None:
        if isinstance(event, Advance):  # mid-epoch, a worker that waits holds up the others
            queue.actor.put.remote(event)
        else:
            queue.put(event)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield send
    finally:
        queue.put(None)
        thread.join()
        queue.shutdown(force=True)
