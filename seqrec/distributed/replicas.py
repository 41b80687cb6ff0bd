"""A model's replicas on Ray Serve, which shares batches among them and replaces any that dies."""

import io
import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stdout
from dataclasses import dataclass
from typing import Any

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from seqrec.distributed import internals
from seqrec.distributed.cluster import connect, environment, log_level
from seqrec.inference.requests import Recommend, Similar
from seqrec.server.options import ServeOptions
from seqrec.server.replies import Reply, Status
from seqrec.storage import Location

_QUIET = {"log_level": "ERROR", "enable_access_log": False}
_ENVIRONMENT = {"RAY_SERVE_LOG_TO_STDERR": "0"}


class Replica:
    def __init__(self, place: Location, first: Location, poll: float) -> None:
        from seqrec.server.service import Service  # only the replicas import torch

        logging.getLogger("seqrec").setLevel(logging.ERROR)  # or each unknown item would get a line
        internals.keep_replica_to_loopback()
        self.service = Service(place, first)
        threading.Thread(target=self.service.follow, args=(poll,), daemon=True).start()

    async def answer(self, requests: list[Recommend | Similar]) -> list[Reply]:
        return self.service.answer(requests)

    async def status(self) -> Status:
        return self.service.status


@dataclass(frozen=True)
class Replicas:
    handle: Any

    async def answer(self, requests: list[Recommend | Similar]) -> list[Reply]:
        return await _called(self.handle.answer, requests)

    async def status(self) -> Status:
        return await _called(self.handle.status)


async def _called(method: Any, *arguments: Any) -> Any:
    """Calls change nothing, so one that is lost with its replica is made again."""
    for _ in range(2):
        try:
            return await method.remote(*arguments)
        except (RayError, RayServeException) as error:
            failure = error
    raise ConnectionError(str(failure))


@contextmanager
def replicas(place: Location, first: Location, options: ServeOptions) -> Iterator[Replicas]:
    """On a private Ray, without Serve's own proxy, which answers in plain text and takes any body."""
    with ExitStack() as last, environment(**_ENVIRONMENT), connect("local", cpus=options.replicas, gpus=0):
        last.enter_context(log_level("ray.serve", logging.CRITICAL))
        try:
            serve.start(proxy_location="Disabled", logging_config=_QUIET)
            deployment = serve.deployment(
                Replica,
                num_replicas=options.replicas,
                logging_config=_QUIET,
                graceful_shutdown_wait_loop_s=0.01,
                health_check_period_s=1,
            )
            yield Replicas(serve.run(deployment.bind(place, first, options.poll), route_prefix=None))
        finally:
            # Ray would report the end of Serve's controller as a fault.
            last.enter_context(redirect_stdout(io.StringIO()))
            serve.shutdown()
