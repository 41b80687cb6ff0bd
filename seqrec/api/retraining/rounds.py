"""A round of retraining: prepare, warm start, judge on fresh events, publish."""

import hashlib
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, Literal

from seqrec import storage
from seqrec.api.options import RoundOptions
from seqrec.api.parent import Parent
from seqrec.api.plan import Plan
from seqrec.api.prepare import prepare_for
from seqrec.api.recommend import load
from seqrec.api.retraining import gate
from seqrec.api.train import train_run
from seqrec.artifacts.manifests import RoundRecord
from seqrec.artifacts.publication import Publication
from seqrec.artifacts.run_folder import DATASET, held, remove_partial
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import ClusterError, SeqrecError
from seqrec.inference.options import DEFAULT_RECALL
from seqrec.inference.run import Run
from seqrec.ingest.splits import NothingFresh, Untimed
from seqrec.ranking.index import FOLDER as INDEX
from seqrec.ranking.index import IndexManifest
from seqrec.storage import Location
from seqrec.storage.lease import Lease
from seqrec.training.adapting import adapted
from seqrec.training.needs import check_inputs
from seqrec.training.warm import Incompatible

FEWEST_USERS = 30
"""With fresh test events. Fewer could pass any model by luck."""
KEEP = 5
AHEAD = timedelta(days=1)
"""No time zone is further ahead. A model trained on a later event would find none fresh until then."""

logger = logging.getLogger("seqrec")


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


def make_round(
    publication: Publication,
    lease: Lease,
    log: Any,
    scratch: Path,
    plan: Plan,
    rules: RoundOptions,
    config: Config,
) -> Round:
    keep = rules.keep or (publication.rounds[-1].keep if publication.rounds else KEEP)
    publication.prune(keep)  # the last round may have been stopped before it could
    parent = Parent(load(publication.path(publication.current))) if publication.current else None
    if parent and parent.run.metrics["protocol"]["task"] != config.task:
        raise SeqrecError(f"the model in {publication.folder} is for another --task; choose another --out")
    try:
        dataset = _prepared(log, scratch / DATASET, plan, parent, config.task)
    except NothingFresh as error:
        assert parent is not None
        return _waiting(parent, f"{error.args[0]:,} events")
    if parent and (users := dataset.manifest.split.returning_users) < FEWEST_USERS:
        return _waiting(parent, f"test events of only {users} users with a history")
    if parent and not dataset.manifest.split.validates:
        return _waiting(parent, "no validation events of users with a history")
    rows = dataset.manifest.events + sum(dataset.manifest.dropped.values())
    if publication.current and plan.preparing.get("since") is None:
        _require_whole_log(rows, publication.record(publication.current).rows)

    key = _digest(dataset.events_hash(), config.model_dump(), plan.own.refit, rules.warm, rules.gate)
    for record in (record for record in publication.rounds if record.key == key):
        logger.info(f"This round was already made, as version {record.version}")
        return _result(publication, record)

    version = publication.begin(_digest(key, publication.current))
    with held(publication.path(version)) as own:
        found = _candidate(own, dataset, parent, plan, rules, config)
    now = datetime.now(UTC).isoformat(timespec="seconds")
    record = RoundRecord(
        version=version, time=now, against=publication.current, rows=rows, keep=keep, key=key, **found
    )
    lease.check()
    publication = publication.write(version if record.outcome == "published" else publication.current, record)
    publication.prune(keep)
    return _result(publication, record)


def _prepared(log: Any, out: Path, plan: Plan, parent: Parent | None, task: str) -> Dataset:
    given = {name: value for name, value in plan.preparing.items() if value is not None}
    cuts = {"split": "time", "until": datetime.now(UTC) + AHEAD, "fresh_from": parent and parent.fresh_from}
    earlier = parent.run.bundle.description if parent else None
    try:
        dataset = prepare_for(task, earlier, log, out, cuts | given | plan.where.given())
    except Untimed:
        raise SeqrecError(
            "a round needs a time column, to tell the fresh events; name it with --time"
        ) from None
    if "until" not in given and (future := dataset.manifest.dropped.get("until")):
        logger.warning(f"Left out {future:,} event(s) dated in the future; check the clocks behind the log")
    return dataset


def _require_whole_log(rows: int, before: int) -> None:
    """The gate cannot notice this, as it scores both models on what is left."""
    if 2 * rows < before:
        raise SeqrecError(
            f"the log has {rows:,} events, and the published model's had {before:,}, so users and items "
            "would be lost; give the whole log, or --since its first day if the rest was removed on purpose"
        )


def _candidate(
    lease: Lease, prepared: Dataset, parent: Parent | None, plan: Plan, rules: RoundOptions, config: Config
) -> dict[str, Any]:
    """Make a whole run in the leased folder, and return the verdict on it."""
    remove_partial(lease.folder)
    if storage.is_vacant(place := lease.folder / DATASET):
        with storage.staged(place) as copy:
            prepared.copy_into(copy)
    dataset, start = Dataset.open(place), None
    if parent:
        if config.train.seen == "auto":  # the first round's choice stands, as the shop has come to rely on it
            config = config.settled({"train.seen": parent.run.bundle.description.seen})
        parent.lend_text(adapted(config, dataset), dataset)
        if rules.warm and config.learns and _fits(parent, config, dataset):
            start, config = parent, parent.warmed(config, plan.settings)
    config = adapted(config, dataset)
    candidate = train_run(config, dataset, lease, plan.where, plan.own.refit, parent=start)
    verdict = {"outcome": "published", "reason": "it is the first", "gate": None}
    if parent:
        verdict = gate.judge(parent.run, candidate, config, rules.gate)
        if verdict["outcome"] != "rejected" and not storage.is_vacant(old := parent.run.model_folder / INDEX):
            _index(candidate, old)
    plan.finish(candidate)  # whatever the verdict, as a roll-back may choose it
    return {"warm": start is not None, **verdict}


def _fits(parent: Parent, config: Config, dataset: Dataset) -> bool:
    config = adapted(parent.shaped(config), dataset)
    check_inputs(config, dataset, remote=False)
    try:
        parent.check_fit(config, dataset)
    except Incompatible as error:
        logger.info(f"Training from the start, as the published weights do not fit: {error.args[0]}")
        return False
    return True


def _index(candidate: Run, old: Location) -> None:
    """At the old index's recall, if that can be read. A model that can have none gets exact search."""
    recall = DEFAULT_RECALL
    with _warning_only(f"The new index gets the default recall of {recall}"):
        recall = IndexManifest.read(old).recall or recall
    with _warning_only("Unlike the published model, the new one has no index"):
        candidate.build_index(recall=recall)


@contextmanager
def _warning_only(consequence: str) -> Iterator[None]:
    try:
        yield
    except ClusterError:
        raise
    except SeqrecError as error:
        logger.warning(f"{consequence}: {error}")


def _waiting(parent: Parent, found: str) -> Round:
    since = f"{parent.fresh_from:%Y-%m-%d %H:%M:%S} UTC"
    reason = f"the log has {found} after {since}, too few or too alike in time to judge a new model"
    return Round("waiting", reason, parent.run.path)


def _result(publication: Publication, record: RoundRecord) -> Round:
    served, candidate = (publication.path(name) for name in (publication.current or "", record.version))
    return Round(record.outcome, record.reason, served, candidate, record.gate)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
