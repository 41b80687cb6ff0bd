"""From a dataset to a run."""

import logging
from collections.abc import Mapping
from typing import Any

from seqrec import storage
from seqrec.api.options import TRAIN, ModelOptions
from seqrec.api.parent import Parent
from seqrec.api.recommend import load
from seqrec.api.report import report_once
from seqrec.artifacts.bundle import set_seen
from seqrec.artifacts.run_folder import (
    MODEL,
    SCORED_DATASET,
    claimed,
    is_finished,
    mark_finished,
    record_config,
)
from seqrec.config import Config
from seqrec.console import training_display
from seqrec.data.dataset import Dataset
from seqrec.data.overlap import scoring_from
from seqrec.devices import default_device
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.run import Run
from seqrec.options import keywords
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.storage import Location, PathLike
from seqrec.storage.lease import Lease
from seqrec.training.adapting import adapted
from seqrec.training.job import TrainingJob
from seqrec.training.journal import Archive
from seqrec.training.needs import check_inputs

logger = logging.getLogger("seqrec")


@keywords(TRAIN)
def train(dataset: PathLike, out: PathLike, **options: Any) -> Run:
    """Fit a recipe on a dataset's training part and evaluate it. Repeating a stopped call resumes it.

    `settings` changes the recipe, as in {"train.epochs": 3}. With any of `workers`, `gpus_per_worker`,
    `cpus_per_worker` or `address`, training runs on Ray.
    """
    own, where, folder = ModelOptions.among(options), Placement.among(options), storage.resolve(out)
    parent = None if own.from_run is None else Parent.open(own.from_run, folder)
    config, data = config_of(own.model, own.changes, parent), Dataset.open(dataset)
    with claimed(folder, config) as lease:
        finished = train_run(config, data, lease, where, refit=False, parent=parent)
        if own.report:
            report_once(folder)
    return finished


def default_model(settings: Mapping[str, Any]) -> str:
    return "s2pnm" if settings.get("task") == "rating" else "best"


def config_of(model: PathLike | None, settings: Mapping[str, Any], parent: Parent | None) -> Config:
    if parent is None:
        return load_config(model or default_model(settings), settings)
    own = {key: value for key, value in settings.items() if key.partition(".")[0] != "pretrain"}
    return parent.warmed(load_config(model or parent.config_file, own), settings)


def train_run(
    config: Config,
    dataset: Dataset,
    lease: Lease,
    placement: Placement,
    refit: bool,
    start: Location | None = None,
    parent: Parent | None = None,
) -> Run:
    """Make the run in the leased folder, going on from the checkpoints of the trial in `start`, if any."""
    out, config = lease.folder, adapted(config, dataset)
    if parent:
        parent.lend_text(config, dataset)
    check_inputs(config, dataset, placement.on_ray)
    warm, scored_from = parent.start(config, dataset) if parent else (None, None)
    record_config(out, config, dataset, warm.record if warm else None)
    if scored_from is not None:
        dataset = scoring_from(dataset, scored_from, out / SCORED_DATASET)
    if is_finished(out):
        metrics = load(out).metrics
        if (metrics["refit"] or "refit_fault" in metrics) != refit:
            held = "without" if refit else "with"
            raise SeqrecError(f"{out} holds this run {held} a refit; choose another --out, or delete it")
        logger.info(f"{out} already holds this run")
        mark_finished(out, dataset)  # which may have moved
        if config.train.seen != "auto":
            set_seen(out / MODEL, config.train.seen)
        return load(out)
    archive = Archive(out, lease, placement.checkpoint_seconds)
    if start is not None:
        archive.adopt(start)
    job = TrainingJob(config, dataset, archive, refit, warm)
    with training_display() as listener:
        if placement.on_ray:
            from seqrec.distributed.launch import launch

            launch(job, placement, listener, archive)
        else:
            job(Runtime(default_device(), listener))
    return load(out)
