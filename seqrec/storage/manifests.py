"""JSON files, and the manifest that marks a folder as whole. Every manifest is read and migrated here."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from seqrec.errors import SeqrecError
from seqrec.storage.locations import Location, PathLike, check_access, resolve
from seqrec.storage.staging import MANIFEST, staged

FORMAT_VERSION = 1

Migration = Callable[[dict[str, Any]], dict[str, Any]]


def write_json(path: Location, content: Any) -> None:
    with staged(path) as scratch:
        scratch.write_bytes(json_bytes(content))


def json_bytes(content: Any) -> bytes:
    return f"{json.dumps(content, indent=2, allow_nan=False)}\n".encode()


def read_json(path: Location) -> Any:
    try:
        return json.loads(path.read_bytes())
    except ValueError as error:
        raise _damaged(path, error) from None


def kind_of(folder: Location) -> str | None:
    """What a folder's manifest says that it holds."""
    check_access(folder)
    content = read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    return content.get("kind") if isinstance(content, dict) else None


class Record(BaseModel):
    """A manifest, or a part of one. Unknown keys are kept. A new key needs a default, or a migration."""

    model_config = ConfigDict(extra="allow", frozen=True)


class Manifest(Record):
    kind: ClassVar[str]
    migrations: ClassVar[Mapping[int, Migration]] = {}
    """By format version: what turns the JSON of that version into the next one's, where the two differ."""

    @classmethod
    def read(cls, folder: Location) -> Self:
        check_access(folder)
        if not (path := folder / MANIFEST).is_file():
            cause = f"it has no {MANIFEST}" if folder.exists() else "there is no such folder"
            raise SeqrecError(f"{folder} is not a finished {cls.kind}: {cause}")
        content = read_json(path)
        if (found := content.pop("kind", None) if isinstance(content, dict) else None) != cls.kind:
            raise SeqrecError(
                f"{folder} holds {f'a {found}' if found else 'something else'}, not a {cls.kind}"
            )
        version = content.pop("format_version", None)
        if not isinstance(version, int) or version < 1:
            raise _damaged(path, "it has no format version")
        if version > FORMAT_VERSION:
            raise SeqrecError(
                f"{folder} has format version {version}, "
                f"but this seqrec reads version {FORMAT_VERSION}; upgrade seqrec"
            )
        for earlier in range(version, FORMAT_VERSION):
            content = cls.migrations.get(earlier, dict)(content)
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            first = error.errors()[0]
            raise _damaged(path, f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None

    def content(self) -> dict[str, Any]:
        """The JSON, without the keys that were not given."""
        return {"format_version": FORMAT_VERSION, "kind": self.kind} | self.model_dump(exclude_unset=True)

    def write(self, folder: Location) -> None:
        """Mark `folder` as whole, once its other files are."""
        write_json(folder / MANIFEST, self.content())


@dataclass(frozen=True)
class Stored:
    """A finished folder. It can be given wherever a path is."""

    manifest_type: ClassVar[type[Manifest]]
    path: Location
    manifest: Manifest = field(repr=False)

    @classmethod
    def open(cls, path: PathLike) -> Self:
        folder = resolve(path)
        return cls(folder, cls.manifest_type.read(folder))

    def __fspath__(self) -> str:
        return str(self.path)


def _damaged(path: Location, cause: object) -> SeqrecError:
    return SeqrecError(f"{path} is damaged ({cause}); restore it or make it again")
