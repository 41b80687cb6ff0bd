"""From a data frame to a model in one call, for a notebook."""

import atexit
import logging
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Literal

from seqrec.api.finished import load
from seqrec.api.running import run
from seqrec.errors import SeqrecError
from seqrec.storage import PathLike

if TYPE_CHECKING:
    import pandas as pd

    from seqrec.inference.run import Run


def fit(
    log: Any,
    *,
    model: PathLike | None = None,
    items: Any = None,
    task: Literal["ranking", "rating"] | None = None,
    settings: Mapping[str, Any] | None = None,
    seed: int | None = None,
    refit: bool = True,
    progress: bool = True,
    **options: Any,
) -> "Run[pd.DataFrame]":
    """Train on a data frame or a file of events, as `run` does, and answer with data frames.

    `items` has titles and attributes, and `settings` changes the recipe, as in {"train.epochs": 3}. Other
    options are those of `run`, such as `user`, `item` and `time` for columns of unusual names.
    The run lies in a temporary folder until Python exits; its `save` keeps it.
    """
    if "out" in options:
        raise SeqrecError("fit takes no folder; call save(FOLDER) on its result, or use seqrec.run")
    folder = tempfile.mkdtemp(prefix="seqrec-fit-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    named = {"model": model, "items": items, "task": task, "settings": settings, "seed": seed, "refit": refit}
    with _status_line() if progress else nullcontext():
        run(log, folder, **{name: value for name, value in named.items() if value is not None}, **options)
    return load(folder, frames=True)


class _StatusLine(logging.Handler):
    """An epoch's message overwrites the one before. Any other stays."""

    width = 0

    def emit(self, record: logging.LogRecord) -> None:
        from seqrec.console import printable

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
