"""The HTTP side of the server: it checks each request, and sends those that wait to a model as one batch."""

import asyncio
import json
import logging
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Protocol

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from seqrec.errors import SeqrecError
from seqrec.inference.requests import Recommend, Similar
from seqrec.server.options import ServeOptions
from seqrec.server.replies import FAILED, Reply, Status

ROUTES = "POST /recommend, POST /similar and GET /health"
UNAVAILABLE = Reply.error(503, "the model did not answer in time; try again")

logger = logging.getLogger("seqrec")


class Backend(Protocol):
    """The replicas of the model. A call fails with ConnectionError if none can take it."""

    async def answer(self, requests: list[Recommend | Similar]) -> list[Reply]: ...

    async def status(self) -> Status: ...


def bound_socket(options: ServeOptions) -> socket.socket:
    """Taken before anything slow starts. Connections wait in its backlog until the model is ready."""
    try:
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        return socket.create_server((options.host, options.port), family=family)
    except OSError as error:
        cause = str(error.strerror).partition(" (")[0]
        raise SeqrecError(
            f"cannot listen on port {options.port} of {options.host} ({cause}); give another --port or --host"
        ) from None


class Front:
    def __init__(self, backend: Backend, options: ServeOptions) -> None:
        self.backend, self.options = backend, options
        self.queue: asyncio.Queue[tuple[Recommend | Similar, asyncio.Future[Reply]]]
        self.queue = asyncio.Queue(options.max_queue)

    def server(self) -> uvicorn.Server:
        """On a signal it stops listening, answers the requests that it has, and raises the signal again."""
        app = FastAPI(
            openapi_url=None,  # and so no pages of docs, which load their scripts from other hosts
            telemetry={"auto_configure": False, "tracing": False, "metrics": False, "logs": False},
            exception_handlers={HTTPException: _refusal, Exception: _refusal},
            lifespan=self._running,
        )
        # Plain routes, as a declared body must be labelled as JSON, which that of `curl -d` is not.
        app.add_route("/recommend", partial(self._ask, Recommend), ["POST"])
        app.add_route("/similar", partial(self._ask, Similar), ["POST"])
        app.add_route("/health", self._health)
        config = uvicorn.Config(
            app,
            ws="none",
            log_config=None,
            log_level="error",
            access_log=False,
            timeout_keep_alive=90,
            timeout_graceful_shutdown=round(2 * self.options.timeout) + 1,
        )
        return uvicorn.Server(config)

    @asynccontextmanager
    async def _running(self, _: FastAPI) -> AsyncIterator[None]:
        jobs = [self._log_changes(), *(self._send_batches() for _ in range(self.options.replicas))]
        tasks = list(map(asyncio.create_task, jobs))
        yield
        for task in tasks:
            task.cancel()

    async def _ask(self, kind: type[Recommend | Similar], http: Request) -> Response:
        request = self._checked(kind, await self._body(http))
        if self.queue.full():
            raise HTTPException(503, f"{self.options.max_queue:,} requests are waiting already; try again")
        reply: asyncio.Future[Reply] = asyncio.get_running_loop().create_future()
        self.queue.put_nowait((request, reply))
        try:
            return _response(await asyncio.wait_for(reply, self.options.timeout))
        except TimeoutError:
            return _response(UNAVAILABLE)

    async def _body(self, http: Request) -> bytearray:
        """FastAPI's own limit refuses in plain text, and it has none on time."""
        body, limit = bytearray(), self.options.max_body
        too_long = HTTPException(413, f"the body is longer than {limit:,} bytes (--max-body)")
        if int(http.headers.get("content-length", 0)) > limit:
            raise too_long
        try:
            async with asyncio.timeout(self.options.timeout):
                async for chunk in http.stream():
                    body += chunk
                    if len(body) > limit:
                        raise too_long
        except (TimeoutError, ClientDisconnect):
            raise HTTPException(408, "the body did not arrive in time") from None
        return body

    def _checked(self, kind: type[Recommend | Similar], body: bytearray) -> Recommend | Similar:
        try:
            values = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"the body is not JSON ({error})") from None
        if not isinstance(values, dict):
            raise HTTPException(400, 'the body must be a JSON object, such as {"history": ["a", "b"]}')
        history = values.get("history") or values.get("events")
        if isinstance(history, list) and len(history) > self.options.max_history:
            raise HTTPException(
                400,
                f"the history has over {self.options.max_history:,} events (--max-history); send the last",
            )
        try:
            request = kind.parse({"k": min(kind.model_fields["k"].default, self.options.max_k)} | values)
        except SeqrecError as error:
            raise HTTPException(400, str(error)) from None
        if request.k > self.options.max_k:
            raise HTTPException(400, f"k is over {self.options.max_k:,} (--max-k)")
        return request

    async def _send_batches(self) -> None:
        """A batch is whatever came during the last one, so no request waits for company."""
        while True:
            batch = [await self.queue.get()]
            while len(batch) < self.options.max_batch and not self.queue.empty():
                batch.append(self.queue.get_nowait())
            if not (batch := [(request, reply) for request, reply in batch if not reply.done()]):
                continue
            answers = [UNAVAILABLE] * len(batch)
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(self.options.timeout):
                    answers = await self.backend.answer([request for request, _ in batch])
            for cause in {answer.cause for answer in answers if answer.cause}:
                logger.error(f"A request failed: {cause}")
            for (_, reply), answer in zip(batch, answers, strict=True):
                if not reply.done():
                    reply.set_result(answer)

    async def _status(self) -> Status:
        try:
            return await asyncio.wait_for(self.backend.status(), self.options.timeout)
        except (TimeoutError, ConnectionError):
            return Status(None, "no replica answers")

    async def _health(self, _: Request) -> Response:
        status = await self._status()
        if status.model is None:
            raise HTTPException(503, status.refused)
        return _response(Reply.of({"status": "ok", **status._asdict(), "waiting": self.queue.qsize()}))

    async def _log_changes(self) -> None:
        last = await self._status()
        while True:
            await asyncio.sleep(self.options.poll)
            status = await self._status()
            if status != last and status.refused:
                logger.warning(f"Serving {status.model or 'nothing'}, as {status.refused}")
            elif status != last:
                logger.info(f"Now serving {status.model}")
            last = status


def _response(reply: Reply) -> Response:
    headers = {"Retry-After": "1"} if reply.status == 503 else None
    return Response(reply.body, reply.status, headers, "application/json")


async def _refusal(_: Request, error: Exception) -> Response:
    if not isinstance(error, HTTPException):
        return _response(FAILED)
    misdirected = error.status_code in (404, 405)
    return _response(
        Reply.error(error.status_code, f"this server has {ROUTES}" if misdirected else error.detail)
    )
