"""Folders whose manifest holds a checksum of each file, and of itself."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field
from safetensors import SafetensorError

from seqrec.errors import SeqrecError
from seqrec.storage.locations import Location, local_copy
from seqrec.storage.manifests import Manifest, json_bytes, write_json
from seqrec.storage.staging import MANIFEST


class Sealed(Manifest):
    fix: ClassVar[str]
    """What to do about a damaged folder."""

    files: dict[str, str] = Field(default_factory=dict, exclude=True)
    """The SHA-256 of each."""
    checksum: str = Field("", exclude=True)
    """That of the manifest's own text, with this value empty."""

    def seal(self, folder: Path) -> None:
        """Write the manifest of a folder whose other files are complete."""
        files = {file.name: _digest(file) for file in sorted(folder.iterdir())}
        self.amend(folder, files=files)

    def amend(self, folder: Location, **changes: Any) -> str:
        """Replace the folder's manifest by this one with some changes, and return the new checksum."""
        content = self.content() | {"files": self.files} | changes | {"checksum": ""}
        checksum = hashlib.sha256(json_bytes(content)).hexdigest()
        write_json(folder / MANIFEST, content | {"checksum": checksum})
        return checksum

    @classmethod
    @contextmanager
    def unsealed(cls, folder: Location) -> Iterator[tuple[Self, dict[str, Path]]]:
        """The manifest and a local path for each file, all verified. Failing to read them is damage."""
        manifest = cls.read(folder)

        def damaged(cause: object) -> SeqrecError:
            return SeqrecError(f"the {cls.kind} in {folder} is damaged ({cause}); {cls.fix}")

        if not manifest.checksum:
            raise damaged("it has no checksums, or is from an earlier seqrec")
        unsigned = (folder / MANIFEST).read_bytes().replace(manifest.checksum.encode(), b"")
        if hashlib.sha256(unsigned).hexdigest() != manifest.checksum:
            raise damaged(f"{MANIFEST} does not match its checksum")
        with ExitStack() as stack:
            files = {}
            for name, digest in manifest.files.items():
                if Path(name).name != name or not (folder / name).is_file():
                    raise damaged(f"{name} is missing")
                files[name] = stack.enter_context(local_copy(folder / name))
                if _digest(files[name]) != digest:
                    raise damaged(f"{name} does not match its checksum")
            try:
                yield manifest, files
            except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
                raise damaged(error) from None


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
