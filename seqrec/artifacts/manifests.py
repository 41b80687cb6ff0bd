"""The manifests of what training leaves. This imports no torch, so that a wrong path is reported at once."""

from typing import Any, Literal

from pydantic import Field

from seqrec.storage import Location, Manifest, Record, kind_of
from seqrec.storage.sealed import Sealed

VERSIONS = "versions"
Outcome = Literal["published", "kept", "rejected"]


class ModelManifest(Sealed):
    kind = "model"
    fix = "restore it from a copy, or train again"

    description: dict[str, Any]
    """A `bundle.Description`, which is checked when the model is loaded."""


class ExportManifest(Sealed):
    kind = "portable model"
    fix = "restore it from a copy, or export again"

    model: dict[str, Any]
    """The settings, for people to read: the graph needs none."""
    scale: dict[str, float] | None
    seen: Literal["keep", "drop"]
    model_checksum: str
    rules: dict[str, list[str]] = Field(default_factory=dict)
    """The training log's `keep_events` and `target_events`, which hold for a request's events too."""


class RunManifest(Manifest):
    kind = "run"

    dataset: str
    """Its path: relative where it is inside the run, so that the folder can be moved."""
    dataset_hash: str


class Lead(Record):
    """Of a sweep's winner over the next best point, on validation."""

    runner_up: int
    """Its trial."""
    metric: str
    difference: float
    p: float
    within_noise: bool


class SweepManifest(Manifest):
    kind = "sweep"

    dataset_hash: str
    best_trial: int
    best: dict[str, Any]
    """The winner's point of the grid."""
    scope: str | None = None
    """In which all trials were compared."""
    lead: Lead | None = None


class RoundRecord(Record):
    version: str
    time: str
    against: str | None
    """The version that was being served."""
    warm: bool
    outcome: Outcome
    reason: str
    gate: dict[str, Any] | None
    """The figures of the comparison, if there was one."""
    rows: int
    """Of the log, before any filter."""
    keep: int
    key: str
    """The same for a round on the same events with the same settings."""


class PublicationManifest(Manifest):
    kind = "publication"

    current: str = Field(pattern=rf"^{VERSIONS}/[\w-]+$")
    """The run to serve."""
    rounds: list[RoundRecord] = Field(default_factory=list)
    """Oldest first."""


def current(folder: Location) -> Location:
    """The run that is now published in a folder. Any other folder stands for itself."""
    published = kind_of(folder) == PublicationManifest.kind
    return folder / PublicationManifest.read(folder).current if published else folder


def run_or_model(folder: Location) -> RunManifest | ModelManifest:
    return ModelManifest.read(folder) if kind_of(folder) == ModelManifest.kind else RunManifest.read(folder)
