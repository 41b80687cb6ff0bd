"""JSON files, and the manifest that marks a folder as whole."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from seqrec.errors import SeqrecError
from seqrec.storage.locations import Location, PathLike, check_access, resolve
from seqrec.storage.staging import MANIFEST, staged

FORMAT_VERSION = 1
PUBLICATION = "publication"
"""The kind of folder whose manifest names one of the runs inside it as `current`."""


@dataclass(frozen=True)
class Stored:
    """A finished folder. It can be given wherever a path is."""

    kind: ClassVar[str]
    path: Location
    manifest: dict[str, Any] = field(repr=False)

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = resolve(path)
        return cls(folder, read_manifest(folder, cls.kind))

    def __fspath__(self) -> str:
        return str(self.path)


def write_json(path: Location, content: Any) -> None:
    with staged(path) as scratch:
        scratch.write_text(json.dumps(content, indent=2, allow_nan=False) + "\n", encoding="utf-8")


def read_json(path: Location) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise SeqrecError(f"{path} is damaged ({error}); restore it or make it again") from None


def write_manifest(folder: Location, kind: str, content: Mapping[str, Any]) -> None:
    """Mark `folder` as a whole dataset, model, run or sweep. Call this last."""
    write_json(folder / MANIFEST, {"format_version": FORMAT_VERSION, "kind": kind, **content})


def read_manifest(folder: Location, kind: str) -> dict[str, Any]:
    check_access(folder)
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


def current(folder: Location) -> Location:
    """The run that is now published in a folder. Any other folder stands for itself."""
    check_access(folder)
    manifest = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    if not isinstance(manifest, dict) or manifest.get("kind") != PUBLICATION:
        return folder
    name = read_manifest(folder, PUBLICATION).get("current")
    if not isinstance(name, str) or not re.fullmatch(r"versions/[\w-]+", name):
        raise SeqrecError(f"{folder / MANIFEST} is damaged (it names no version); restore it")
    return folder / name
