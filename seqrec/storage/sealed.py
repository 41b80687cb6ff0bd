"""Folders whose manifest holds a checksum of each file, and of itself."""

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from safetensors import SafetensorError

from seqrec import storage
from seqrec.errors import SeqrecError
from seqrec.storage import MANIFEST, Location


def seal(folder: Path, kind: str, content: Mapping[str, Any]) -> None:
    """Write the manifest of a folder whose other files are complete."""
    content = {**content, "files": {file.name: _digest(file) for file in sorted(folder.iterdir())}}
    storage.write_manifest(folder, kind, content | {"checksum": ""})
    storage.write_manifest(folder, kind, content | {"checksum": _digest(folder / MANIFEST)})


@contextmanager
def unsealed(
    folder: Location, kind: str, fix: str = "restore it from a copy, or train again"
) -> Iterator[tuple[dict[str, Any], dict[str, Path]]]:
    """The manifest and a local path for each file, all verified. A failure to read them counts as damage."""
    manifest = storage.read_manifest(folder, kind)

    def damaged(cause: object) -> SeqrecError:
        return SeqrecError(f"the {kind} in {folder} is damaged ({cause}); {fix}")

    if "checksum" not in manifest:
        raise damaged("it has no checksums, or is from an earlier seqrec")
    checksum = str(manifest["checksum"])
    if (
        hashlib.sha256((folder / MANIFEST).read_bytes().replace(checksum.encode(), b"")).hexdigest()
        != checksum
    ):
        raise damaged(f"{MANIFEST} does not match its checksum")
    with ExitStack() as stack:
        files = {}
        for name, digest in manifest["files"].items():
            if Path(name).name != name or not (folder / name).is_file():
                raise damaged(f"{name} is missing")
            files[name] = stack.enter_context(storage.local_copy(folder / name))
            if _digest(files[name]) != digest:
                raise damaged(f"{name} does not match its checksum")
        try:
            yield manifest, files
        except (LookupError, TypeError, ValueError, RuntimeError, SafetensorError) as error:
            raise damaged(error) from None


def _digest(file: Path) -> str:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest()
