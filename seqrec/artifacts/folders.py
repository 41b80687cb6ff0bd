"""Telling a run's folder from a model's. This imports no torch, so that a wrong path is reported at once."""

from typing import Any

from seqrec import storage
from seqrec.storage import MANIFEST, Location


def run_or_model(folder: Location) -> dict[str, Any]:
    """The manifest of a folder that holds either."""
    storage.check_access(folder)
    found = storage.read_json(folder / MANIFEST) if (folder / MANIFEST).is_file() else None
    alone = isinstance(found, dict) and found.get("kind") == "model"
    return storage.read_manifest(folder, "model" if alone else "run")
