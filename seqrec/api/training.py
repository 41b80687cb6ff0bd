"""From a dataset to a run, or to a sweep."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

from seqrec import storage
from seqrec.api.finished import load
from seqrec.api.judging import report_once
from seqrec.data.dataset import Dataset
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.storage import Location, PathLike
from seqrec.storage.lease import Lease
from seqrec.tuning.options import SearchOptions

if TYPE_CHECKING:
    from seqrec.api.parent import Parent
    from seqrec.config import Config
    from seqrec.inference.run import Run
    from seqrec.inference.sweep import Sweep
    from seqrec.tuning.grid import Grid
    from seqrec.tuning.ledger import Trial

logger = logging.getLogger("seqrec")


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    model: PathLike | None = None,
    task: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    from_run: PathLike | None = None,
    report: bool = True,
    **placement: Any,
) -> "Run":
    """Fit a recipe on a dataset's training part and evaluate it. Repeating a stopped call resumes it.

    `settings` changes the recipe, as in {"train.epochs": 3}. With any of `workers`, `gpus_per_worker`,
    `cpus_per_worker` or `address`, training runs on Ray. With `from_run`, it starts from that run's
    weights, and by default with its recipe.
    """
    from seqrec.api.parent import Parent
    from seqrec.artifacts.run_folder import claimed

    where, folder = Placement.parse(placement), storage.resolve(out)
    parent = None if from_run is None else Parent.open(from_run, folder)
    config, data = config_of(model, changes(settings, task, seed), parent), Dataset.open(dataset)
    with claimed(folder, config) as lease:
        finished = train_run(config, data, lease, where, refit=False, parent=parent)
        if report:
            report_once(folder)
    return finished


def tune(
    dataset: PathLike,
    out: PathLike,
    grid: Any,
    *,
    model: PathLike | None = None,
    task: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    report: bool = True,
    **options: Any,
) -> "Sweep":
    """Try every point of a grid on validation, and test the winner once. Repeating a stopped call resumes it.

    `grid` is "ufrec", "s2pnm", a YAML file, or a mapping such as {"train.learning_rate": [0.001, 0.003]}.
    The options are `search`, `seeds`, `time_budget`, `concurrent_trials`, and those of `train`, which
    apply to each trial.
    """
    from seqrec.artifacts.run_folder import claimed, held
    from seqrec.inference.sweep import BEST, Sweep

    where, search = Placement.take(options), SearchOptions.parse(options)
    points = grid_of(grid, model, changes(settings, task, seed), search)
    folder, data = storage.resolve(out), Dataset.open(dataset)
    with (
        held(folder) as lease,
        searched(points, data, folder, lease, search, where) as winner,
        claimed(folder / BEST, winner.config) as best,
    ):
        train_run(winner.config, data, best, where, refit=False, start=winner.folder)
    if report:
        report_once(folder)
    return Sweep.open(folder)


def changes(settings: Mapping[str, Any] | None, task: str | None, seed: int | None) -> dict[str, Any]:
    given = {name: value for name, value in {"task": task, "seed": seed}.items() if value is not None}
    return {**(settings or {}), **given}


def default_model(settings: Mapping[str, Any]) -> str:
    return "s2pnm" if settings.get("task") == "rating" else "best"


def config_of(model: PathLike | None, settings: Mapping[str, Any], parent: "Parent | None") -> "Config":
    from seqrec.recipes import load_config

    if parent is None:
        return load_config(model or default_model(settings), settings)
    own = {key: value for key, value in settings.items() if key.partition(".")[0] != "pretrain"}
    return parent.warmed(load_config(model or parent.config_file, own), settings)


def grid_of(grid: Any, model: PathLike | None, settings: Mapping[str, Any], search: SearchOptions) -> "Grid":
    """A built-in grid is for the recipe of its name, unless another is given."""
    from seqrec.tuning.grid import BUILT_IN, load_grid

    usual = grid if isinstance(grid, str) and grid in BUILT_IN else default_model(settings)
    return load_grid(grid, model or usual, settings, search.seeds)


@contextmanager
def searched(
    grid: "Grid",
    dataset: Dataset,
    folder: Location,
    lease: Lease,
    options: SearchOptions,
    placement: Placement,
) -> Iterator["Trial"]:
    """The winner of a sweep in `folder`. The sweep is finished once the block has made it a run."""
    from seqrec.tuning.search import Search

    search = Search(grid, dataset, folder, lease, options)
    try:
        winner = search.winner(placement)
    except SeqrecError:
        with suppress(OSError):
            search.abandon_if_empty()
        raise
    yield winner
    search.finish()


def train_run(
    config: "Config",
    dataset: Dataset,
    lease: Lease,
    placement: Placement,
    refit: bool,
    start: Location | None = None,
    parent: "Parent | None" = None,
) -> "Run":
    """Make the run in the leased folder, going on from the checkpoints of the trial in `start`, if any."""
    from seqrec.artifacts.bundle import set_seen
    from seqrec.artifacts.run_folder import MODEL, SCORED_DATASET, is_finished, mark_finished, record_config
    from seqrec.console import training_display
    from seqrec.data.overlap import scoring_from
    from seqrec.devices import default_device
    from seqrec.runtime import Runtime
    from seqrec.training.adapting import adapted
    from seqrec.training.job import TrainingJob
    from seqrec.training.journal import Archive
    from seqrec.training.needs import check_inputs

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
