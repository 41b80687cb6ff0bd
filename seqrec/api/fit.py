"""From a data frame to a model in one call, for a notebook."""

import atexit
import io
import logging
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqrec.api.options import RUN
from seqrec.api.run import run
from seqrec.console import printable
from seqrec.errors import SeqrecError
from seqrec.inference.run import Run
from seqrec.options import keywords
from seqrec.scratch import scratch_folder

if TYPE_CHECKING:
    import pandas as pd


@keywords(RUN, unlisted={"job", "out"})
def fit(log: Any, *, progress: bool = True, **options: Any) -> "Run[pd.DataFrame]":
    """Train on a data frame or a file of events, as `run` does, and answer with data frames.

    `settings` changes the recipe, as in {"train.epochs": 3}. With `progress`, the epochs are shown on a line.
    The run lies in a temporary folder until Python exits; its `save` keeps it.
    """
    if "out" in options:
        raise SeqrecError("fit takes no folder; call save(FOLDER) on its result, or use seqrec.run")
    with ExitStack() as stack, _status_line() if progress else nullcontext():
        run(log, folder := stack.enter_context(scratch_folder()), **options)
        atexit.register(stack.pop_all().close)
    return _Fitted.open(folder, frames=True)


class _Fitted(Run["pd.DataFrame"]):
    """Its folder goes with the process, so a pickle holds the files themselves."""

    def __reduce__(self) -> tuple[Any, ...]:
        folder = Path(self)
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            for path in folder.rglob("*"):
                archive.write(path, path.relative_to(folder))
        return _unpacked, (packed.getvalue(),)


def _unpacked(packed: bytes) -> _Fitted:
    with ExitStack() as stack, zipfile.ZipFile(io.BytesIO(packed)) as archive:
        archive.extractall(folder := stack.enter_context(scratch_folder()))
        atexit.register(stack.pop_all().close)
    return _Fitted.open(folder, frames=True)


class _StatusLine(logging.Handler):
    """An epoch's message overwrites the one before. Any other stays."""

    width = 0

    def emit(self, record: logging.LogRecord) -> None:
        text = printable(record.getMessage())
        passing = text.startswith("epoch")
        if passing and self.width:
            print("\r" + text.ljust(self.width), end="", flush=True)
        else:
            print("\n" * bool(self.width) + text, end="" if passing else "\n", flush=True)
        self.width = len(text) if passing else 0


@contextmanager
def _status_line() -> Iterator[None]:
    """Unless the caller's own logging shows seqrec's messages."""
    logger, handler = logging.getLogger("seqrec"), _StatusLine()
    if logger.isEnabledFor(logging.INFO) and logger.hasHandlers():
        yield
        return
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate
