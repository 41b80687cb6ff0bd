"""Files and folders that are either whole or absent."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from seqrec.errors import SeqrecError

FORMAT_VERSION = 1
MANIFEST = "manifest.json"
_PARTIAL = ".partial-"

PathLike = str | os.PathLike[str]


def resolve(path: PathLike) -> Path:
    """The absolute form of a path, which means the same in every worker process."""
    if "://" in str(path):
        raise SeqrecError("URLs are not supported: give a path on a local disk or a shared mount")
    return Path(path).expanduser().resolve()


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Yield a free path beside `target`. The file or folder made there becomes `target` on success."""
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f"{_PARTIAL}{uuid.uuid4().hex[:8]}-{target.name}")
    try:
        yield scratch
        scratch.replace(target)
    finally:
        remove(scratch)


def is_partial(path: Path) -> bool:
    return path.name.startswith(_PARTIAL)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with staged(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SeqrecError(f"{path} is damaged ({error}); restore it or make it again") from None


def write_manifest(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Mark `folder` as a whole dataset, model or run. Call this last."""
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "kind": kind, **content})


def read_manifest(folder: Path, kind: str) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
        raise SeqrecError(f"{folder} is not a finished {kind}: {cause}")
    manifest = read_json(folder / MANIFEST)
    found = manifest.get("kind") if isinstance(manifest, dict) else None
    if found != kind:
        raise SeqrecError(f"{folder} holds {f'a {found}' if found else 'something else'}, not a {kind}")
    if manifest.get("format_version") != FORMAT_VERSION:
        raise SeqrecError(
            f"{folder} has format version {manifest.get('format_version')}, "
            f"but this seqrec reads version {FORMAT_VERSION}; upgrade seqrec"
        )
    return manifest
