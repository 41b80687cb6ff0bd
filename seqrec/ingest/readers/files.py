"""The files that a path, a folder or a glob stands for, and their bytes."""

import hashlib
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pyarrow as pa

from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.storage import Location

PATH_TYPES = (str, os.PathLike, storage.S3Path)
_CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".zstd": "zstd", ".lz4": "lz4"}
_MARKERS = (".", "_")
"""Begin the names of what writers leave beside their data, such as _SUCCESS."""


@dataclass(frozen=True)
class File:
    path: Location
    folders: tuple[str, ...] = ()
    """Those between the folder or pattern that the user gave and the file."""

    def __str__(self) -> str:
        return str(self.path)

    @property
    def constants(self) -> dict[str, str]:
        """The columns that `name=value` folders stand for. Values stay text, so that 007 is not 7."""
        pairs = (folder.split("=", 1) for folder in self.folders if "=" in folder)
        return {name: unquote(value).replace("__HIVE_DEFAULT_PARTITION__", "") for name, value in pairs}

    def names(self, stored: Sequence[str]) -> list[str]:
        """All its columns, if those are the ones in the file."""
        return [*stored, *(name for name in self.constants if name not in stored)]

    def is_parquet(self) -> bool:
        with self.open() as file:
            return self.path.suffix.lower() == ".parquet" or file.read(5) == b"PAR1\x15"

    @contextmanager
    def open(self) -> Iterator[pa.NativeFile]:
        """The bytes as they are stored. A failure to read them inside the block names this file."""
        try:
            with storage.open_input(self.path) as file:
                yield file
        except (OSError, EOFError, UnicodeError, zipfile.BadZipFile, zlib.error, pa.ArrowException) as error:
            raise SeqrecError(f"cannot read {self}: {error}") from None

    @contextmanager
    def decompressed(self) -> Iterator[IO[bytes]]:
        suffix = self.path.suffix.lower()
        if suffix in (".xlsx", ".xlsm", ".xls", ".ods"):
            raise SeqrecError(f"{self} is a workbook; save its sheet as CSV UTF-8")
        with self.open() as file, ExitStack() as stack:
            if suffix != ".zip":
                yield stack.enter_context(pa.input_stream(file, compression=_CODECS.get(suffix)))
                return
            archive = stack.enter_context(zipfile.ZipFile(file))
            members = [
                m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith(_MARKERS)
            ]
            # zipfile inflates its other methods without a bound, and bit 0 marks a password.
            if (
                len(members) != 1
                or members[0].compress_type > zipfile.ZIP_DEFLATED
                or members[0].flag_bits & 1
            ):
                raise SeqrecError(f"{self} is not an ordinary zip archive of one file; unpack it")
            yield stack.enter_context(archive.open(members[0]))


def files_of(given: object) -> list[File]:
    """The files of a path, folder or glob, or of several, with part-2 before part-10. A table has none."""
    paths = given if isinstance(given, list | tuple) else [given]
    found = (_find(path) for path in paths if isinstance(path, PATH_TYPES))
    unique = {file.path: file for files in found for file in files}.values()
    return sorted(unique, key=lambda file: (re.sub(r"\d+", lambda n: n[0].zfill(20), str(file)), str(file)))


def _find(given: storage.PathLike) -> list[File]:
    """A path that exists is never taken for a pattern."""
    path = storage.resolve(given)
    base, pattern = path, list[str]()
    while re.search(r"[*?[]", str(base)) and base != base.parent:
        storage.check_access(base)
        if base.exists():
            break
        base, pattern = base.parent, [base.name, *pattern]
    storage.check_access(base)
    if not pattern and path.is_file():
        # A link keeps its own name, which says how the file is compressed.
        is_link = isinstance(path, Path) and (link := Path(str(given)).expanduser().absolute()).is_symlink()
        return [File(link if is_link else path)]
    if not base.is_dir():
        raise SeqrecError(f"there is no file or folder {path}")
    if not (files := list(_matches(base, pattern, ()))):
        raise SeqrecError(f"no file matches {path}" if pattern else f"{path} holds no files")
    return files


def checksum(files: Sequence[File]) -> str:
    """A digest of the files' bytes, and of what their folders say."""
    digest = hashlib.sha256()
    for file in files:
        with file.open() as stored:
            digest.update(repr((file.constants, stored.size())).encode())
            while block := stored.read(1 << 23):
                digest.update(block)
    return digest.hexdigest()


def _matches(folder: Location, pattern: list[str], folders: tuple[str, ...]) -> Iterator[File]:
    """A folder that matches stands for all the files under it."""
    head, *rest = pattern or ["*"]
    if head == "**":
        yield from _matches(folder, rest, folders)
    listed = storage.listing(folder)  # Which passes over a broken link.
    for path in folder.iterdir() if isinstance(folder, Path) else listed:
        if fnmatchcase(path.name, head) and (head.startswith(_MARKERS) or not path.name.startswith(_MARKERS)):
            if path not in listed:
                raise SeqrecError(f"{path} is a link to nothing; restore its target, or remove it")
            if not listed[path].is_file:
                yield from _matches(path, pattern if head == "**" else rest, (*folders, path.name))
            elif not rest:
                yield File(path, folders)
