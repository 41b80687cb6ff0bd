"""Writing so that a reader, or a restart, finds the whole result or none."""

import os
import platform
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from seqrec.scratch import scratch_folder, sweep
from seqrec.storage.lease import is_lease, leased
from seqrec.storage.locations import PARTIAL, Location, copy_file, listing, overwrite, remove
from seqrec.storage.s3 import PART_BYTES, S3Path, abort_uploads

MANIFEST = "manifest.json"
ABANDONED_SECONDS = 24 * 3600
"""After so long, what another machine began to write is taken to have lost its writer."""
_STAGING, _UPLOADING = f"{PARTIAL}seqrec-", f"{PARTIAL}upload"


@contextmanager
def staged(target: Location) -> Iterator[Path]:
    """Yield a free local path. The file or folder made there becomes `target` on success.

    A file replaces a file. A folder needs a vacant place.
    """
    if isinstance(target, S3Path):
        with scratch_folder() as folder:
            yield (scratch := folder / target.name)
            (_upload_folder if scratch.is_dir() else _upload_file)(scratch, target)
        return
    with _beside(target) as folder:
        yield (scratch := folder / target.name)
        # Flushed first: otherwise a power cut, or a full network disk, can leave the name without the bytes.
        for file in filter(Path.is_file, folder.rglob("*")):
            with file.open("rb") as written:
                os.fsync(written)
        scratch.replace(target)


def is_partial(path: Location) -> bool:
    return path.name.startswith(PARTIAL)


def names_in(folder: Location) -> set[str]:
    """Of what is whole."""
    return {path.name for path in listing(folder) if not (is_partial(path) or is_lease(path))}


def is_vacant(folder: Location) -> bool:
    """Whether a folder is absent, empty, or what is left of an upload that was cut short."""
    if folder.is_file():
        return False
    names = {path.name for path in listing(folder) if not is_lease(path)}
    return not names or (_UPLOADING in names and MANIFEST not in names)


def _beside(target: Path) -> AbstractContextManager[Path]:
    """A folder on the target's disk. What killed writers left in the same place is removed first.

    Some network disks keep each machine's locks to itself, so another machine's folder must also be old.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    for other in target.parent.glob(f"{_STAGING}*"):
        with suppress(FileNotFoundError):
            if time.time() - other.stat().st_mtime > ABANDONED_SECONDS:
                sweep(target.parent, other.name)
    return scratch_folder(target.parent, f"{_STAGING}{platform.node()}@")


def _upload_file(source: Path, target: S3Path) -> None:
    if source.stat().st_size > PART_BYTES:
        abort_uploads(target, older_than=ABANDONED_SECONDS)
    copy_file(source, target)


def _upload_folder(source: Path, target: S3Path) -> None:
    """S3 cannot rename, so a mark claims the files until the manifest, sent last, makes them whole."""
    with leased(target) as lease:
        if not is_vacant(target):
            raise FileExistsError(f"{target} is not empty")
        overwrite(target / _UPLOADING, b"")
        abort_uploads(target)
        for name in names_in(target):
            remove(target / name)
        for file in sorted(filter(Path.is_file, source.rglob("*")), key=lambda f: f == source / MANIFEST):
            if file.name == MANIFEST:
                lease.check()
            copy_file(file, target / file.relative_to(source).as_posix())
        remove(target / _UPLOADING)
