"""A Ray to run on for the length of a `with` block: the user's cluster, or a private local one."""

import logging
import math
import os
import secrets
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray

# isort: split
import psutil  # Ray bundles it, and makes it importable.

from seqrec.distributed import inside_job, internals
from seqrec.errors import SeqrecError
from seqrec.scratch import scratch_folder

# Names the private Ray's temporary folder in the driver and in all of Ray's processes; unset elsewhere.
PRIVATE_FOLDER_VARIABLE = "SEQREC_PRIVATE_RAY_FOLDER"

_CONNECT_SECONDS = 5
# A socket's path holds 103 bytes on macOS, 107 on Linux. Our folder and Ray's names take up to 82.
_LONGEST_TEMP_ROOT = 21
_LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

_PRIVATE_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Makes loopback the node's address, on Linux too.
    "GLOO_SOCKET_IFNAME": _LOOPBACK,
    "NCCL_SOCKET_IFNAME": _LOOPBACK,
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # The end of a run waits for a check, and each takes CPU.
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}
_PRIVATE_SYSTEM_CONFIG = {
    "enable_metrics_collection": False,
    "task_events_report_interval_ms": 0,
    # Train's actors have a runtime environment, so they cannot use prestarted workers.
    "enable_worker_prestart": False,
    "prestart_worker_first_driver": False,
    "worker_niceness": 0,  # The same priority as training without Ray.
}


@contextmanager
def connect(address: str | None, *, cpus: float, gpus: float) -> Iterator[None]:
    """Have Ray initialised inside the block.

    A Ray that is already initialised is used and left running. Otherwise this joins the cluster named by
    `address`, the surrounding Ray job or RAY_ADDRESS. Failing those, it starts a private Ray with room for
    `cpus` and `gpus`, and removes it afterwards.

    Ctrl-C raises KeyboardInterrupt and SIGTERM raises SystemExit(143). Threads that call Ray must end inside
    the block: a call after it would make Ray start itself anew, with its own defaults.
    """
    address = address or os.environ.get("RAY_ADDRESS") or ("auto" if inside_job() else "local")
    with _exit_on_sigterm(), ExitStack() as stack:
        if not ray.is_initialized():
            stack.enter_context(_private_ray(cpus, gpus) if address == "local" else _joined(address))
        yield


def is_private() -> bool:
    return PRIVATE_FOLDER_VARIABLE in os.environ


def this_node() -> dict[str, str]:
    """A label selector."""
    return {"ray.io/node-id": ray.get_runtime_context().get_node_id()}


@contextmanager
def _joined(address: str) -> Iterator[None]:
    fix = "Give the head node's HOST:PORT as `ray start` printed it, or run seqrec with `ray job submit`."
    if "://" in address:
        raise SeqrecError(f"Training cannot be driven through the Ray address {address}. {fix}")
    with environment(), ExitStack() as stack:
        stack.callback(internals.reload_settings)
        stack.callback(ray.shutdown)
        try:
            # Left to itself, Ray retries a dead address for minutes.
            head = internals.running_head() if address == "auto" else address
            host, _, port = head.rpartition(":")
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
            with environment(
                RAY_py_gcs_connect_timeout_s=str(_CONNECT_SECONDS), RAY_gcs_server_port_wait_time_s="1"
            ):
                _init(address=head)
        except ray.exceptions.AuthenticationError as error:
            raise SeqrecError(
                f"The Ray cluster at {address} needs its token. Set RAY_AUTH_TOKEN or RAY_AUTH_TOKEN_PATH."
            ) from error
        except (OSError, ValueError, OverflowError) as error:
            raise SeqrecError(f"Cannot connect to a Ray cluster at {address} ({error}). {fix}") from error
        yield


@contextmanager
def _private_ray(cpus: float, gpus: float) -> Iterator[None]:
    stack = ExitStack()
    try:
        with _signals_held():
            _start_private_ray(stack, cpus)
        found = ray.cluster_resources().get("GPU", 0)
        if gpus > found:
            raise SeqrecError(
                f"The workers ask for {gpus:g} GPU(s) in all, but this machine has {found:g}. "
                "Lower --gpus-per-worker or --workers, or name a cluster with --address."
            )
        yield
    finally:
        with _signals_held():
            stack.close()


def _start_private_ray(stack: ExitStack, cpus: float) -> None:
    """Start Ray, leaving on `stack` all that undoes it."""
    root = tempfile.gettempdir()
    if len(os.fsencode(root)) > _LONGEST_TEMP_ROOT:
        root = "/tmp"
    folder = str(stack.enter_context(scratch_folder(Path(root))))

    stack.callback(internals.reload_settings)
    # Given a token in the environment, Ray neither reads nor writes one in the user's home.
    private = {"RAY_AUTH_TOKEN": secrets.token_hex(32), PRIVATE_FOLDER_VARIABLE: folder}
    stack.enter_context(environment(**_PRIVATE_ENVIRONMENT, **private))
    stack.enter_context(internals.private_node())
    stack.enter_context(log_level("ray", logging.ERROR))
    stack.callback(_stop_private_ray, folder)
    _init(
        address="local",
        num_cpus=max(math.ceil(cpus), os.cpu_count() or 1),
        include_dashboard=False,
        logging_level=logging.ERROR,
        _temp_dir=folder,
        _system_config=dict(_PRIVATE_SYSTEM_CONFIG),
    )


def _init(**options: Any) -> None:
    """Call ray.init, keeping our SIGTERM handler: Ray's exits with status 15, or prints a stack."""
    internals.reload_settings()
    with _handling(signal.getsignal(signal.SIGTERM), signal.SIGTERM), internals.no_sigterm_handler():
        ray.init(log_to_driver=False, **options)  # The workers send what is worth showing.


def _stop_private_ray(folder: str) -> None:
    """`ray.shutdown` knows nothing of a start that failed halfway, and does not wait for the workers."""
    doomed = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder in argument for argument in child.cmdline()):
                doomed += [child, *child.children(recursive=True)]
    ray.shutdown(wait_for_processes=True)
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
    deadline = time.monotonic() + 10
    for process in doomed:
        with suppress(psutil.Error):
            # In a container without an init, nobody reaps an orphan.
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
            if process.ppid() == os.getpid():
                process.wait(1)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set variables for the block, then undo every change, those made by Ray included."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def log_level(name: str, level: int) -> Iterator[None]:
    logger = logging.getLogger(name)
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        logger.setLevel(level)
        yield


@contextmanager
def _handling(handler: Any, *signals: signal.Signals) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # No other thread may set a handler.
            for number in signals:
                stack.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
        yield


@contextmanager
def _signals_held() -> Iterator[None]:
    """Put off Ctrl-C and SIGTERM until the block ends, so that Ray is never half started or stopped."""
    received: list[int] = []
    with _handling(lambda number, _: received.append(number), signal.SIGINT, signal.SIGTERM):
        yield
    if received:
        signal.raise_signal(received[0])


@contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Make SIGTERM unwind the stack, so that clean-up runs, and exit with the customary status."""
    terminated = False

    def terminate(*_: object) -> None:
        nonlocal terminated
        terminated = True
        raise SystemExit

    try:
        with _handling(terminate, signal.SIGTERM):
            yield
    finally:
        if terminated:  # The status is set here because ray.get replaces that of a handler with 1.
            sys.exit(128 + signal.SIGTERM)
