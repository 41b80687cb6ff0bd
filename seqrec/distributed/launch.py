"""Running a job on a group of Ray Train workers, and on a new group when that one is lost."""

import math
from collections.abc import Callable
from contextlib import AbstractContextManager

import ray
import torch

from seqrec.distributed import elastic, internals
from seqrec.distributed.cluster import connect, environment, is_private
from seqrec.distributed.placement import Placement
from seqrec.distributed.relay import relayed
from seqrec.distributed.runtime import RayRuntime
from seqrec.distributed.waiting import wait_for_room
from seqrec.errors import SeqrecError
from seqrec.progress import Event
from seqrec.runtime import Runtime
from seqrec.scratch import scratch_folder
from seqrec.training.journal import Archive

Listener = Callable[[Event], None]

ATTEMPTS = 3
"""Groups that may be lost in a row without a new checkpoint."""


def connected(placement: Placement) -> AbstractContextManager[None]:
    bundle = placement.bundle
    cpus, gpus = placement.max_workers * bundle["CPU"], placement.min_workers * bundle["GPU"]
    return connect(placement.address, cpus=cpus, gpus=gpus)


def worker_bundle(placement: Placement) -> dict[str, float]:
    """Call inside `connected`. This machine's cores are shared out; a cluster's are not ours."""
    if is_private() and not placement.cpus_per_worker:
        return placement.bundle | {"CPU": max(torch.get_num_threads() // placement.max_workers, 1)}
    return placement.bundle


def launch[Result](
    job: Callable[[Runtime], Result], placement: Placement, listener: Listener, archive: Archive | None = None
) -> Result:
    """Run `job` on every worker, and return what the first one returns. It resumes from `archive`."""
    # Train starts once there is room, so if it has to wait, that room has gone to another job or been lost.
    with (
        connected(placement),
        relayed(listener) as send,
        environment(RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S="10"),
    ):
        from ray import train

        if not is_private():
            internals.settle_here()
        bundle = worker_bundle(placement)
        losses, saved = 0, archive and archive.checkpoint_names()
        while True:
            wait_for_room(placement.min_workers, bundle, placement.wait_seconds, listener)
            workers = elastic.group_size(placement, bundle)
            try:
                return _train(job, workers, placement.max_workers - workers, bundle, send)
            except train.TrainingFailedError as error:
                failures = list(getattr(error, "worker_failures", {}).values())
                for failure in failures:
                    if isinstance(failure, SeqrecError | OSError):
                        raise failure from None
                if internals.lacked_room(error) or any(isinstance(f, elastic.Regroup) for f in failures):
                    listener("The cluster's free room has changed, so a new group of workers starts")
                    continue
                before, saved = saved, archive and archive.checkpoint_names()
                losses = losses + 1 if saved == before else 1
                if losses == ATTEMPTS:
                    raise SeqrecError(
                        f"the workers failed {ATTEMPTS} times in a row: {_cause(error, failures)}. "
                        "Ray's logs have the details; repeat the command to resume"
                    ) from error
                listener(f"Restarting from the last checkpoint: {_cause(error, failures)}")


def worker_device(bundle: dict[str, float], tell: Listener) -> torch.device:
    """Take the threads and the device that Ray gave this process."""
    torch.set_num_threads(math.ceil(bundle["CPU"]))
    if bundle["GPU"] and torch.cuda.is_available():
        from ray.train.torch import get_device

        return get_device() if torch.distributed.is_initialized() else torch.device("cuda")
    if bundle["GPU"]:
        tell("Warning: Ray granted a GPU, but torch finds none on this node, so it trains on the CPU")
    return torch.device("cpu")


def _train[Result](
    job: Callable[[Runtime], Result], workers: int, missing: int, bundle: dict[str, float], send: Listener
) -> Result:
    from ray import train
    from ray.train.torch import TorchTrainer

    from seqrec.distributed.rendezvous import ProcessGroupConfig

    resize_seconds = elastic.RESIZE_SECONDS

    def work() -> Result:
        context, device = train.get_context(), worker_device(bundle, send)
        runtime = RayRuntime(device, send, "ray", context.get_world_rank(), context.get_world_size())
        if missing and runtime.rank == 0:
            runtime.after_checkpoint = elastic.Growth(missing, bundle, resize_seconds).check
        return job(runtime)

    # Train insists on a folder of its own, but nothing of ours is kept there.
    with scratch_folder() as scratch:
        trainer = TorchTrainer(
            work,
            # NCCL refuses two workers on one GPU.
            torch_config=ProcessGroupConfig(backend="nccl" if bundle["GPU"] == 1 else "gloo"),
            scaling_config=train.ScalingConfig(
                num_workers=workers, use_gpu=bundle["GPU"] > 0, resources_per_worker=bundle
            ),
            # Train would wait for lost nodes for ever, and retry a user's mistake. `launch` does neither.
            run_config=train.RunConfig(
                storage_path=str(scratch),
                failure_config=train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0),
            ),
        )
        return internals.fit(trainer, is_private()).return_value


def _cause(error: Exception, failures: list[Exception]) -> str:
    """When one worker dies, the others fail in a collective, and may be the first to say so."""
    if isinstance(error, ray.train.PreemptionError) or any(
        internals.is_lost_worker(failure) or "Connection" in str(failure) for failure in failures
    ):
        return "a worker was lost, with its node or for lack of memory"
    return last_line(failures[0] if failures else error)


def last_line(error: BaseException) -> str:
    """Ray puts the remote traceback into an error's text."""
    return str(error).strip().rpartition("\n")[2] or type(error).__name__
