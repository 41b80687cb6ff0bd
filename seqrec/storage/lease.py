"""One writer for a folder, with nothing but writing, listing and deleting files: so also in S3 and on NFS.

A writer puts down a claim and then lists the folder. If two do so at once, at least one sees the other
and steps back. The holder keeps rewriting a second file, its pulse. A claim whose pulse has stopped is
deleted by the next writer, and the old holder learns of that when it next looks. Ages are differences
between the storage's own times, so the machines' clocks play no part.
"""

import logging
import os
import random
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from seqrec.errors import ClusterError, SeqrecError
from seqrec.storage.locations import Location, listing, overwrite, remove

LEASE_SECONDS = 15.0
PULSE_SECONDS = 2.0
_PREFIX = ".lease-"


class LeaseLost(ClusterError):
    """The folder is another command's now, and must be left alone."""


class Busy(SeqrecError):
    """Another command is writing the folder now."""


@dataclass(frozen=True)
class Lease:
    folder: Location
    token: str

    @property
    def claim(self) -> Location:
        return self.folder / f"{_PREFIX}{self.token}.claim"

    @property
    def pulse(self) -> Location:
        return self.folder / f"{_PREFIX}{self.token}.pulse"

    def check(self) -> None:
        """Call before writing, on any machine."""
        if not self.claim.is_file():
            raise LeaseLost(f"another seqrec command has taken over {self.folder}, so this one stops")

    def release(self) -> None:
        remove(self.claim)
        remove(self.pulse)


def is_lease(path: Location) -> bool:
    return path.name.startswith(_PREFIX)


@contextmanager
def leased(folder: Location, wait: bool = False) -> Iterator[Lease]:
    """Be the folder's only writer. A dead holder is waited out, and a live one too if `wait` is set."""
    if isinstance(folder, Path):
        folder.mkdir(parents=True, exist_ok=True)
    lease, done = Lease(folder, f"{_machine()}-{os.getpid()}-{uuid.uuid4().hex[:16]}"), threading.Event()

    def beat() -> None:
        while not done.wait(PULSE_SECONDS):
            with suppress(OSError):  # the writer meets the same trouble, and reports it
                _touch(lease.pulse)

    pulse = threading.Thread(target=beat, daemon=True)
    try:
        _acquire(lease, wait)
        pulse.start()
        yield lease
    finally:
        done.set()
        if pulse.is_alive():
            pulse.join()
        with suppress(OSError):  # then it runs out by itself
            lease.release()


def _acquire(lease: Lease, wait: bool) -> None:
    first_seen: dict[str, int] = {}
    waiting = alive = False
    while True:
        _touch(lease.claim)
        signs: dict[str, int] = {}
        for path, info in listing(lease.folder).items():
            if is_lease(path) and info.is_file:
                token = path.name.removeprefix(_PREFIX).partition(".")[0]
                signs[token] = max(signs.get(token, 0), info.mtime_ns)
                if path.suffix == ".pulse" and first_seen.setdefault(token, info.mtime_ns) != info.mtime_ns:
                    alive = True
        if alive and not wait:
            raise Busy(f"another seqrec command is writing {lease.folder}; wait, or choose another --out")
        now = signs.pop(lease.token)
        for token in [t for t, sign in signs.items() if now - sign > LEASE_SECONDS * 1e9 or _has_exited(t)]:
            Lease(lease.folder, token).release()
            del signs[token]
        if not signs:
            return
        if not waiting:
            logging.getLogger("seqrec").info(f"Checking whether {lease.folder} is still being written")
            waiting = True
        remove(lease.claim)
        time.sleep(random.SystemRandom().uniform(0.2, 0.6) + alive * PULSE_SECONDS)


def _has_exited(token: str) -> bool:
    """Known only for a process of this machine, whose lease then need not be waited out."""
    machine, _, rest = token.partition("-")
    return machine == _machine() and not Path("/proc", rest.partition("-")[0]).exists()


def _machine() -> str:
    """Equal where process ids mean the same. Without Linux's /proc, it is never equal."""
    try:
        boot, namespace = (
            Path("/proc/sys/kernel/random/boot_id").read_text(),
            Path("/proc/self/ns/pid").stat(),
        )
    except OSError:
        return uuid.uuid4().hex
    return f"{boot[:8]}{namespace.st_ino}"


def _touch(path: Location) -> None:
    if isinstance(path, Path):
        path.touch()  # needs no free block
    else:
        overwrite(path, b"")
