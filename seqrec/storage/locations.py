"""What can be done with a path, wherever it is."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from pyarrow import fs

from seqrec.errors import SeqrecError
from seqrec.scratch import scratch_folder
from seqrec.storage import s3
from seqrec.storage.s3 import S3Path

Location = Path | S3Path
PathLike = str | os.PathLike[str] | S3Path

PARTIAL = ".partial-"
"""Begins the name of whatever is being written, or was when its writer died."""
_LOCAL = fs.LocalFileSystem()


def resolve(path: PathLike, base: Location | None = None) -> Location:
    """The absolute form of a path, which means the same in every worker process."""
    if isinstance(path, S3Path):
        return path
    if not isinstance(path, str | os.PathLike):
        raise SeqrecError(f"a path was expected, not a value of type {type(path).__name__}")
    text = os.fspath(path)
    # No message repeats a URL, which may hold a secret. pathlib shortens "s3://" to "s3:/".
    if not (url := re.fullmatch(r"(?i)s3:/+(.*)", text, re.DOTALL)):
        if "://" in text:
            raise SeqrecError("of URLs, only s3://BUCKET/PATH is supported; download the file, or mount it")
        if base is not None and not Path(text).is_absolute():
            return base / text
        return Path(text).expanduser().resolve()
    parts = [part for part in url[1].split("/") if part not in ("", ".")]
    if not parts or ".." in parts or not re.fullmatch(r"[\w.-]+", parts[0]) or re.search(r"\?\w+=", text):
        raise SeqrecError(
            "an S3 path is s3://BUCKET/PATH and no more; keys and AWS_ENDPOINT_URL go in the environment"
        )
    return S3Path("/".join(parts))


def check_access(path: Location, *, write: bool = False) -> None:
    """Fail at once, with the cause, if a bucket cannot be used, or if what is written would not last."""
    if isinstance(path, S3Path):
        inside = f"{path.key}/".partition("/")[2]
        s3.request(path, "list_objects_v2", Prefix=inside, MaxKeys=1)
        if write:
            probe = f"{inside}{PARTIAL}{uuid.uuid4().hex}"
            s3.request(path, "put_object", Key=probe)
            s3.request(path, "delete_object", Key=probe)
    elif write and "/runtime_resources/working_dir_files/" in path.as_posix():
        raise SeqrecError(
            f"{path} is in the job's working directory, which Ray deletes; "
            "give an s3:// path, or an absolute path on a mount that all nodes share"
        )


def on_filesystem(path: Location) -> tuple[fs.FileSystem, str]:
    return (path.filesystem, path.key) if isinstance(path, S3Path) else (_LOCAL, str(path))


def listing(folder: Location, *, recursive: bool = False) -> dict[Location, fs.FileInfo]:
    """What a folder holds, in order of name. Nothing, if it is absent."""
    filesystem, name = on_filesystem(folder)
    found = filesystem.get_file_info(fs.FileSelector(name, allow_not_found=True, recursive=recursive))
    return {type(folder)(info.path): info for info in sorted(found, key=lambda info: info.path)}


def open_input(path: Location) -> pa.NativeFile:
    """A seekable binary file."""
    filesystem, name = on_filesystem(path)
    return filesystem.open_input_file(name)


def overwrite(path: Location, content: bytes) -> None:
    """Write in place. On a disk, unlike `staged`, that can leave half a file."""
    if isinstance(path, Path):
        path.parent.mkdir(parents=True, exist_ok=True)
    filesystem, name = on_filesystem(path)
    with filesystem.open_output_stream(name, compression=None) as file:
        file.write(content)


def copy_file(source: Location, target: Location) -> None:
    (reader, read), (writer, written) = on_filesystem(source), on_filesystem(target)
    fs.copy_files(read, written, source_filesystem=reader, destination_filesystem=writer)


@contextmanager
def local_copy(path: Location) -> Iterator[Path]:
    """A file or folder on this machine's disk, under its own name: itself, or a download."""
    if isinstance(path, Path):
        yield path
        return
    with scratch_folder() as scratch:
        copy = scratch / path.name
        if path.is_file():
            copy_file(path, copy)
        for file, info in listing(path, recursive=True).items() if path.is_dir() else ():
            inside = Path(info.path).relative_to(path.key)
            if info.is_file and ".." not in inside.parts:
                (copy / inside).parent.mkdir(parents=True, exist_ok=True)
                copy_file(file, copy / inside)
        yield copy


def remove(path: Location) -> None:
    """Delete a file or a folder, if it is there."""
    filesystem, name = on_filesystem(path)
    with suppress(FileNotFoundError):
        (filesystem.delete_dir if path.is_dir() else filesystem.delete_file)(name)
