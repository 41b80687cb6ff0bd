"""Using a model online: as ONNX, or over HTTP."""

import asyncio
import logging
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from seqrec import storage
from seqrec.api.finished import load
from seqrec.artifacts.manifests import current, run_or_model
from seqrec.errors import SeqrecError, extra
from seqrec.server.options import ServeOptions
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.exporting.exported import Exported

logger = logging.getLogger("seqrec")


def export(run: PathLike, out: PathLike) -> "Exported":
    """Write a run's model to the folder `out` as ONNX, with its vocabulary, and open that."""
    with extra("onnx"):
        import onnxscript  # noqa: F401  # torch would ask for it only halfway

        from seqrec.exporting.export import write_export

    bundle = load(run).bundle
    bundle.ranker.model.cpu()
    write_export(bundle, storage.resolve(out))
    return load_export(out)


def load_export(folder: PathLike, threads: int = 1) -> "Exported":
    """Verify and open what `export` wrote, to `recommend` without torch or Ray."""
    with extra("onnx"):
        from seqrec.exporting.exported import Exported

    return Exported(folder, threads)


def serve(run: PathLike, **options: Any) -> None:
    """Answer requests over HTTP until Ctrl-C or SIGTERM. The options are those of `seqrec serve`.

    If `run` is a folder that `retrain` publishes to, each newly published model is taken up.
    """
    settings, place = ServeOptions.parse(options), storage.resolve(run)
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
