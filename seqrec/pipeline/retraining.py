"""A round of retraining: prepare, warm start, judge on fresh events, publish. And the way back."""

import hashlib
import logging
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from pydantic import PositiveInt

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.pipeline.data import prepare, require_apart
from seqrec.pipeline.finished import load
from seqrec.pipeline.training import config_of, train_run
from seqrec.pipeline.whole import Plan, gathered
from seqrec.settings import Settings
from seqrec.storage import Location, PathLike
from seqrec.storage.lease import Lease

if TYPE_CHECKING:
    from seqrec.config import Config
    from seqrec.pipeline.parent import Parent
    from seqrec.pipeline.publication import Publication
    from seqrec.runs.run import Run

FEWEST_USERS = 30
"""With fresh test events. Fewer could pass any model by luck."""

logger = logging.getLogger("seqrec")


class RoundOptions(Settings):
    command: Literal["retrain"] = "retrain"
    warm: bool = True
    gate: Literal["better", "significant"] = "better"
    keep: PositiveInt = 5


@dataclass(frozen=True)
class Round:
    outcome: Literal["published", "kept", "rejected", "waiting"]
    """`kept`: the candidate was not better. `rejected`: it was clearly worse. `waiting`: none was trained."""
    reason: str
    served: Location
    """The run that is published now."""
    candidate: Location | None = None
    gate: dict[str, Any] | None = None
    """The figures of the comparison, if there was one."""

    def __str__(self) -> str:
        news = {
            "published": "was published",
            "kept": "was not published",
            "rejected": "is clearly worse, and was rejected",
        }
        about = f"Version {self.candidate.name} {news[self.outcome]}" if self.candidate else "Nothing to do"
        return f"{about}: {self.reason}. Serving {self.served}"


def retrain(
    log: Any = None, out: PathLike | None = None, *, job: PathLike | None = None, **options: Any
) -> Round:
    """Train on a log that has grown, and publish the model in `out` if it beats the one that is there.

    It takes the options of `run`, and `warm`, `gate` and `keep`; docs/retraining.md has the rules.
    Repeating a stopped call resumes it, and repeating a finished one changes nothing.
    """
    from seqrec.pipeline.publication import VERSIONS, Publication
    from seqrec.training.folder import held

    log, folder, options = gathered(log, out, job, options)
    rules, plan = RoundOptions.take(options), Plan.parse(options)
    for name in ("grid", "from_run", "fresh_from"):
        if options.get(name) is not None:
            raise SeqrecError(
                f"a round starts from the published model and its last event, so it takes no `{name}`; "
                "to use a tuned run's settings, give --model RUN/config.yaml"
            )
    if options.get("split") not in (None, "time"):
        raise SeqrecError("a round splits the log by time; leave out --split")
    config = config_of(plan.own.model, plan.settings, None)
    require_apart(log, folder)
    Publication.open(folder)
    existed = folder.exists()
    try:
        # Not the folder itself, so that a roll-back need not wait for a round.
        with held(folder / VERSIONS) as lease, tempfile.TemporaryDirectory(prefix="seqrec-") as scratch:
            return _round(Publication.open(folder), lease, log, Path(scratch), plan, rules, config)
    finally:
        with suppress(OSError):
            if not existed and isinstance(folder, Path):
                folder.rmdir()


def rollback(published: PathLike, to: str | int | None = None) -> "Run":
    """Serve the version that was published before the current one, or the version `to`."""
    from seqrec.pipeline.publication import Publication
    from seqrec.storage.manifests import PUBLICATION

    folder = storage.resolve(published)
    storage.read_manifest(folder, PUBLICATION)
    publication = Publication.open(folder)
    version = publication.earlier() if to is None else publication.named(str(to))
    run = load(publication.path(version))
    _ = run.bundle  # a damaged one is refused
    publication.write(version)
    return run


def _round(
    publication: "Publication",
    lease: Lease,
    log: Any,
    scratch: Path,
    plan: Plan,
    rules: RoundOptions,
    config: "Config",
) -> Round:
    from seqrec.data.splits import NothingFresh
    from seqrec.pipeline.gate import judge
    from seqrec.pipeline.parent import Parent
    from seqrec.training.adapting import adapted
    from seqrec.training.folder import DATASET, held, remove_partial

    publication.prune(rules.keep)  # the last round may have been stopped before it could
    parent = Parent(load(publication.path(publication.current))) if publication.current else None
    if parent and parent.run.metrics["protocol"]["task"] != config.task:
        raise SeqrecError(f"the model in {publication.folder} is for another --task; choose another --out")
    cut = {"split": "time"} | ({"fresh_from": parent.fresh_from} if parent else {})
    try:
        dataset = prepare(log, scratch / DATASET, **plan.preparing | cut, **plan.where.given())
    except NothingFresh as error:
        assert parent is not None
        return _waiting(parent, f"{error.args[0]:,} events")
    if parent and (users := dataset.manifest["split"]["evaluated_users"]) < FEWEST_USERS:
        return _waiting(parent, f"test events of only {users} users")

    key = _digest(dataset.events_hash(), config.model_dump(), plan.own.refit, rules.warm, rules.gate)
    for record in (record for record in publication.rounds if record["key"] == key):
        logger.info(f"This round was already made, as version {record['version']}")
        return _result(publication, record)

    version = publication.begin(_digest(key, publication.current))
    with held(folder := publication.path(version)) as own:
        remove_partial(folder)
        if storage.is_vacant(folder / DATASET):
            with storage.staged(folder / DATASET) as copy:
                dataset.copy_into(copy)
        dataset = Dataset.open(folder / DATASET)
        start = _start(parent, config, dataset) if rules.warm else None
        config = adapted(start.warmed(config, plan.settings) if start else config, dataset)
        candidate = train_run(config, dataset, own, plan.where, plan.own.refit, parent=start)
        first = {"outcome": "published", "reason": "it is the first", "gate": None}
        verdict = judge(parent.run, candidate, config, rules.gate) if parent else first
        promoted = verdict["outcome"] == "published"
        if promoted and parent and parent.run.index is not None:  # or serving would silently get slower
            candidate.build_index()
        plan.finish(candidate, lists=promoted)
    record = {
        "version": version,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "against": publication.current,
        "warm": start is not None,
        **verdict,
        "key": key,
    }
    lease.check()
    publication = publication.write(version if promoted else publication.current, record)
    publication.prune(rules.keep)
    return _result(publication, record)


def _start(parent: "Parent | None", config: "Config", dataset: Dataset) -> "Parent | None":
    """The published run, if its weights fit."""
    from seqrec.training.adapting import adapted
    from seqrec.training.needs import check_inputs
    from seqrec.training.warm import Incompatible

    if parent is None or not config.learns:
        return None
    config = adapted(parent.shaped(config), dataset)
    check_inputs(config, dataset, remote=False)
    try:
        parent.check_fit(config, dataset)
    except Incompatible as error:
        logger.info(f"Training from the start, as the published weights do not fit: {error.args[0]}")
        return None
    return parent


def _waiting(parent: "Parent", found: str) -> Round:
    reason = (
        f"the log has {found} after {parent.fresh_from:%Y-%m-%d %H:%M:%S} UTC, too few to judge a new model"
    )
    return Round("waiting", reason, parent.run.path)


def _result(publication: "Publication", record: dict[str, Any]) -> Round:
    served, candidate = (publication.path(name) for name in (publication.current or "", record["version"]))
    return Round(record["outcome"], record["reason"], served, candidate, record["gate"])


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
