"""A model's replicas on Ray Serve, which shares batches among them and replaces any that dies."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any
from unittest.mock import patch

from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from seqrec.distributed.cluster import connect, environment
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
        # Once this returns, Serve opens a port for other deployments, on every interface and with no setting.
        patch("ray.serve._private.replica.add_port_to_grpc_server", _on_loopback).start()
        self.service = Service(place, first)
        threading.Thread(target=self.service.follow, args=(poll,), daemon=True).start()

    async def answer(self, requests: list[Recommend | Similar]) -> list[Reply]:
        return self.service.answer(requests)

    async def status(self) -> Status:
        return self.service.status


def _on_loopback(server: Any, _: str) -> int:
    return server.add_insecure_port("127.0.0.1:0")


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
    logger = logging.getLogger("ray.serve")
    with ExitStack() as last, environment(**_ENVIRONMENT), connect("local", cpus=options.replicas, gpus=0):
        last.callback(logger.setLevel, logger.level)
        logger.setLevel(logging.CRITICAL)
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
            last.enter_context(patch("ray._private.worker.print_to_stdstream"))
            serve.shutdown()
