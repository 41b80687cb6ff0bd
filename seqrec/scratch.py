"""Private temporary folders that do not outlast their process for long, however it ends."""

import fcntl
import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

PREFIX = "seqrec-"
_LOCK = "seqrec-scratch.lock"
"""Marks a folder as ours. Its owner holds the lock, which the system releases when that process ends."""
_CONTENT = "t"  # Short, because Ray's sockets lie below it and their paths have a limit.

_owners: dict[Path, int] = {}
"""The process of each live folder: a forked child must leave its parent's alone."""


@contextmanager
def scratch_folder(parent: Path | None = None, prefix: str = PREFIX) -> Iterator[Path]:
    """An empty folder that only this user can read, under `parent` or the system's temporary folder.

    It is removed when the block ends, or on SIGTERM. After a harder kill the next `sweep` removes it.
    """
    sweep(parent, prefix)
    with ExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        _owners[folder] = os.getpid()
        stack.enter_context(_removing_on_sigterm())
        stack.callback(_release, folder)
        lock = stack.enter_context((unlocked := folder / "unlocked").open("xb"))
        with suppress(OSError):  # On a disk without locks, a sweep gets none either and removes nothing.
            fcntl.flock(lock, fcntl.LOCK_EX)
        unlocked.rename(folder / _LOCK)  # Only now, or a sweep could find it free.
        (folder / _CONTENT).mkdir()
        yield folder / _CONTENT


def sweep(parent: Path | None = None, prefix: str = PREFIX) -> None:
    """Remove this user's scratch folders whose processes have ended."""
    for folder in Path(parent or tempfile.gettempdir()).glob(f"{prefix}*"):
        with suppress(OSError):  # It is in use, or is no scratch folder.
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                with (folder / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    _remove(folder)


def _release(folder: Path) -> None:
    if _owners.get(folder) == os.getpid():
        _remove(folder)
    _owners.pop(folder, None)


def _remove(folder: Path) -> None:
    """The mark goes last, so that a later sweep finishes a removal that was cut short."""
    shutil.rmtree(folder / _CONTENT, ignore_errors=True)
    if not (folder / _CONTENT).exists():
        shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _removing_on_sigterm() -> Iterator[None]:
    """A program that handles SIGTERM itself is left to it. Only the main thread may set a handler."""
    in_main = threading.current_thread() is threading.main_thread()
    if handling := in_main and signal.getsignal(signal.SIGTERM) is signal.SIG_DFL:
        signal.signal(signal.SIGTERM, _terminate)
    try:
        yield
    finally:
        if handling and signal.getsignal(signal.SIGTERM) is _terminate:
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _frame: object) -> None:
    for folder in list(_owners):
        _release(folder)
    signal.signal(number, signal.SIG_DFL)
    signal.raise_signal(number)
    os._exit(128 + number)  # A container's first process is immune to its own signal.
