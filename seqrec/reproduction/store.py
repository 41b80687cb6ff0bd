"""The output folder. A run's place follows from its data and config, so all who need it share it."""

import hashlib
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from seqrec import storage
from seqrec.artifacts.run_folder import CONFIG, METRICS
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.recipes import load_config
from seqrec.reproduction.sources import Source
from seqrec.storage import Location, names_in
from seqrec.storage.lease import leased
from seqrec.storage.manifests import FORMAT_VERSION
from seqrec.training.adapting import adapted

MARK = "reproduction.json"


def digest(content: Any) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True, default=str).encode()).hexdigest()[:10]


@dataclass(frozen=True)
class Slot:
    """A run, made or not."""

    source: Source
    dataset: Dataset
    config: Config
    folder: Location
    listed: set[Location] = field(repr=False)
    """What was beside and in it when the store last looked. In S3, a request for each run would be slow."""

    def __str__(self) -> str:
        return f"{self.folder.parent.name}/{self.folder.name}"

    @property
    def finished(self) -> bool:
        return self.folder / storage.MANIFEST in self.listed

    @property
    def metrics(self) -> dict[str, Any]:
        return storage.read_json(self.folder / METRICS)

    @property
    def error(self) -> str | None:
        """Why the last attempt failed."""
        if self._failure in self.listed and not self.finished:
            with suppress(FileNotFoundError):  # another command is trying again
                return storage.read_json(self._failure)
        return None

    def record_failure(self, error: str) -> None:
        storage.write_json(self._failure, error)

    def forget_failure(self) -> None:
        if self._failure in self.listed:
            storage.remove(self._failure)

    @property
    def _failure(self) -> Location:
        return self.folder.parent / f"{self.folder.name}.failed"


class Store:
    def __init__(self, folder: Location) -> None:
        """Refuses a folder that holds anything else."""
        storage.check_access(folder, write=True)
        if folder.is_file() or ((names := names_in(folder)) and MARK not in names):
            raise SeqrecError(f"{folder} is not a reproduction's folder; give --out a new or empty one")
        self.folder = folder
        self._listed: dict[Location, set[Location]] = {}
        self._runs: dict[Location, list[Location]] = {}
        self._digests: dict[Location, str | None] = {}

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Commands that share the folder take turns to write datasets and results."""
        with leased(self.folder, wait=True):
            if not (self.folder / MARK).exists():
                storage.write_json(self.folder / MARK, {"format_version": FORMAT_VERSION})
            yield

    def dataset_folder(self, source: Source) -> Location:
        return self.folder / "datasets" / source.key

    def slot(self, source: Source, dataset: Dataset, config: Config, seed: int) -> Slot:
        config = adapted(config, dataset).model_copy(update={"seed": seed})
        start, wanted = f"{config.recipe}-seed{seed}-", digest(config.model_dump())
        folder = self._folder_of(source, dataset)
        earlier = self._runs[folder]
        place = folder / f"{start}{wanted}"
        if place not in earlier:  # A later seqrec may have more settings, and so another digest.
            alike = (other for other in earlier if other.name.startswith(start))
            place = next((other for other in alike if self._digest_of(other) == wanted), place)
        return Slot(source, dataset, config, place, self._listed[folder])

    def seeds(self, source: Source, dataset: Dataset) -> set[int]:
        """Of the runs that have been started."""
        runs = self._runs[self._folder_of(source, dataset)]
        return {int(match[1]) for run in runs if (match := re.search(r"-seed(\d+)-\w+$", run.name))}

    def look_again(self) -> None:
        """Bring what the slots know up to date."""
        for folder in self._listed:
            self._look_at(folder)

    def _folder_of(self, source: Source, dataset: Dataset) -> Location:
        if (folder := self.folder / "runs" / f"{source.key}-{dataset.hash[:6]}") not in self._listed:
            self._look_at(folder)
        return folder

    def _look_at(self, folder: Location) -> None:
        listed = self._listed.setdefault(folder, set())
        listed.clear()
        listed.update(storage.listing(folder, recursive=True))
        self._runs[folder] = sorted((path.parent for path in listed if path.name == CONFIG), key=str)

    def _digest_of(self, run: Location) -> str | None:
        if run not in self._digests:
            try:
                self._digests[run] = digest(load_config(run / CONFIG, {}).model_dump())
            except SeqrecError:  # this seqrec cannot train its config, or it has just been removed
                self._digests[run] = None
        return self._digests[run]
