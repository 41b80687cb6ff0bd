"""Keeping a published model up to date, and the way back."""

from typing import Any

from seqrec import storage
from seqrec.api.jobs import gathered
from seqrec.api.options import RETRAIN, RUN, RoundOptions
from seqrec.api.plan import Plan
from seqrec.api.prepare import require_apart
from seqrec.api.recommend import load
from seqrec.api.retraining.rounds import Round, make_round
from seqrec.api.train import config_of
from seqrec.artifacts.manifests import VERSIONS, PublicationManifest
from seqrec.artifacts.publication import Publication
from seqrec.artifacts.run_folder import held, removed_if_unused
from seqrec.errors import SeqrecError
from seqrec.inference.run import Run
from seqrec.options import keywords
from seqrec.scratch import scratch_folder
from seqrec.storage import PathLike


@keywords(RETRAIN, unlisted=RUN)
def retrain(
    log: Any = None, out: PathLike | None = None, *, job: PathLike | None = None, **options: Any
) -> Round:
    """Train on a log that has grown, and publish the model in `out` if it beats the one that is there.

    Repeating a stopped call resumes it, and repeating a finished one changes nothing.
    docs/retraining.md has the rules.
    """
    log, folder, options = gathered(log, out, job, options)
    rules, plan = RoundOptions.among(options), Plan.parse(options)
    for name, option in {"grid": "--grid", "from_run": "--from", "fresh_from": "--fresh-from"}.items():
        if options.get(name) is not None:
            raise SeqrecError(
                f"a round starts from the published model and its last event, so it takes no {option}; "
                "to use a tuned run's settings, give --model RUN/config.yaml"
            )
    if options.get("split") not in (None, "time") or options.get("split_column"):
        raise SeqrecError("a round splits the log by time; leave out --split and --split-column")
    config = config_of(plan.own.model, plan.settings, None)
    require_apart(log, folder)
    Publication.open(folder)
    with (
        removed_if_unused(folder),
        held(folder / VERSIONS) as lease,  # not the folder itself, so that a roll-back need not wait
        scratch_folder() as scratch,
    ):
        return make_round(Publication.open(folder), lease, log, scratch, plan, rules, config)


def rollback(published: PathLike, to: str | int | None = None) -> Run:
    """Serve the version that the current one replaced, or the version `to`."""
    folder = storage.resolve(published)
    PublicationManifest.read(folder)
    publication = Publication.open(folder)
    version = publication.earlier() if to is None else publication.named(str(to))
    run = load(publication.path(version))
    _ = run.bundle  # a damaged one is refused
    publication.write(version)
    return run
