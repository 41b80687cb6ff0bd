"""A folder of versions, each a run that never changes, and a manifest that names the one to serve.

Replacing the manifest is the only step that readers can notice, and it is atomic on a disk and in S3.
"""

import re
from dataclasses import dataclass
from typing import Self

from seqrec import storage
from seqrec.artifacts.manifests import VERSIONS, PublicationManifest, RoundRecord
from seqrec.artifacts.run_folder import is_finished
from seqrec.errors import SeqrecError
from seqrec.storage import Location, names_in
from seqrec.storage.lease import leased


@dataclass(frozen=True)
class Publication:
    folder: Location
    current: str | None
    """The name of a version. There is none before the first round has ended."""
    rounds: list[RoundRecord]
    """The record of each, oldest first."""

    @classmethod
    def open(cls, folder: Location) -> Self:
        """A folder that is absent, empty or in its first round has no rounds yet."""
        storage.check_access(folder, write=True)
        if is_finished(folder):
            manifest = PublicationManifest.read(folder)
            return cls(folder, (folder / manifest.current).name, manifest.rounds)
        if (
            folder.is_file()
            or names_in(folder) - {VERSIONS}
            or any(_number(name) != 1 for name in names_in(folder / VERSIONS))
        ):
            raise SeqrecError(
                f"{folder} holds files but no {storage.MANIFEST}; restore that, or give a new or empty folder"
            )
        return cls(folder, None, [])

    def path(self, version: str) -> Location:
        return self.folder / VERSIONS / version

    def begin(self, digest: str) -> str:
        """The next version's name. What a stopped round on another log or model has left is removed."""
        version = f"{len(self.rounds) + 1:04d}-{digest[:8]}"
        for name in names_in(self.folder / VERSIONS) - {version}:
            if _number(name) == _number(version):
                self._remove(name)
        return version

    def write(self, current: str | None, *records: RoundRecord) -> Self:
        """Serve `current` and add the records, unless the manifest has changed since it was read."""
        with leased(self.folder, wait=True) as lease:
            if self.open(self.folder) != self or not is_finished(self.path(current or "")):
                raise SeqrecError(f"what is published in {self.folder} has changed meanwhile; try again")
            rounds = [*self.rounds, *records]
            lease.check()
            PublicationManifest(current=f"{VERSIONS}/{current}", rounds=rounds).write(self.folder)
        return type(self)(self.folder, current, rounds)

    def prune(self, keep: int) -> None:
        """Leave the last `keep` that were published, as many on the way back, and the last round's two."""
        if not self.rounds:
            return
        last = self.rounds[-1]
        published = [record.version for record in self.rounds if record.outcome == "published"]
        kept = {*published[-keep:], *self._way_back()[:keep], last.version, last.against}
        old = {record.version for record in self.rounds} - kept
        for name in old & names_in(self.folder / VERSIONS):
            with leased(self.folder, wait=True):  # a roll-back may have chosen it meanwhile
                if self.open(self.folder).current != name:
                    self._remove(name)

    def earlier(self) -> str:
        """The first version on the way back that is still there."""
        for name in self._way_back()[1:]:
            if is_finished(self.path(name)):
                return name
        raise SeqrecError(f"{self.folder} holds no version that was published before {self.current}")

    def named(self, version: str) -> str:
        """By its name, or its number."""
        there = [record.version for record in self.rounds if is_finished(self.path(record.version))]
        for name in there:
            if version == name or (version.isdecimal() and int(version) == _number(name)):
                return name
        raise SeqrecError(f"{self.folder} holds no version {version!r}; choose {', '.join(there)}")

    def record(self, version: str) -> RoundRecord:
        for record in self.rounds:
            if record.version == version:
                return record
        raise SeqrecError(f"{self.folder / storage.MANIFEST} has no round of {version}; restore it")

    def _way_back(self) -> list[str]:
        """The current version, the one that it replaced, and so on: never one that was rolled back."""
        names = [self.current or ""]
        for record in reversed(self.rounds):
            if record.version == names[-1] and record.against:
                names.append(record.against)
        return names

    def _remove(self, version: str) -> None:
        storage.remove(self.path(version) / storage.MANIFEST)  # first, so that a rest is not taken for whole
        storage.remove(self.path(version))


def _number(version: str) -> int:
    """0 for a name that is not a version's."""
    found = re.fullmatch(r"(\d{4,})-[0-9a-f]{8}", version)
    return int(found[1]) if found else 0
