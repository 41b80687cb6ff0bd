"""Answering requests over HTTP."""

import asyncio
import logging
from contextlib import ExitStack
from typing import Any

from seqrec import storage
from seqrec.api.options import SERVE
from seqrec.artifacts.manifests import current, run_or_model
from seqrec.errors import SeqrecError, extra
from seqrec.options import keywords
from seqrec.server.options import ServeOptions
from seqrec.storage import PathLike

logger = logging.getLogger("seqrec")


@keywords(SERVE)
def serve(run: PathLike, **options: Any) -> None:
    """Answer requests over HTTP until Ctrl-C or SIGTERM.

    If `run` is a folder that `retrain` publishes to, each newly published model is taken up.
    """
    settings, place = ServeOptions.among(options), storage.resolve(run)
    first = current(place)
    run_or_model(first)  # before the wait for Ray; the replicas check the rest
    with extra("serve"):
        from seqrec.server.http import Front, bound_socket

    with bound_socket(settings) as listener, ExitStack() as stack:
        with extra("serve"):
            from seqrec.distributed.replicas import replicas

        backend = stack.enter_context(replicas(place, first, settings))
        status = asyncio.run(backend.status())
        if status.model is None:
            raise SeqrecError(status.refused)
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        logger.info(f"Serving {status.model} at http://{host}:{listener.getsockname()[1]}; Ctrl-C stops it")
        Front(backend, settings).server().run([listener])
