"""The steps that the command line and the Python API both call.

DuckDB, torch and Ray are imported by the steps that use them, so the others start without them.
"""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.log_options import PrepareOptions
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.config import Config
    from seqrec.runs.run import Run
    from seqrec.serving.ranker import Seen

DEFAULT_MODEL = "ufrec"

logger = logging.getLogger("seqrec")


def prepare(log: Any, out: PathLike, **options: Any) -> Dataset:
    """Turn a log (a path, an Arrow table or a data frame) into a dataset.

    The options are `user`, `item`, `time`, `rating`, `min_user_events`, `min_item_events` and `split`.
    """
    from seqrec.data.prepare import prepare as prepare_log

    return prepare_log(log, storage.resolve(out), PrepareOptions.parse(options))


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    model: PathLike = DEFAULT_MODEL,
    task: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    **placement: Any,
) -> "Run":
    """Fit a recipe on a dataset's training part and evaluate it. Repeating a stopped call resumes it.

    `settings` changes the recipe, as in {"train.epochs": 3}. With any of `workers`, `gpus_per_worker`,
    `cpus_per_worker` or `address`, training runs on Ray.
    """
    from seqrec.training.folder import claimed

    config, where, folder = (
        _config(model, settings, task=task, seed=seed),
        Placement.parse(placement),
        storage.resolve(out),
    )
    data = Dataset.open(dataset)
    with claimed(folder, config):
        return _train(config, data, folder, where, refit=False)


def run(
    log: Any,
    out: PathLike,
    *,
    model: PathLike = DEFAULT_MODEL,
    task: str | None = None,
    seed: int | None = None,
    settings: Mapping[str, Any] | None = None,
    refit: bool = True,
    k: int = 10,
    seen: "Seen | None" = None,
    **options: Any,
) -> "Run":
    """Prepare, train, evaluate and write every user's top `k`. Takes the options of `prepare` and `train`.

    With `refit`, the model that is served is then trained on all events. The metrics stay those of the
    model that never saw the held-out ones.
    """
    from seqrec.serving.lists import ListOptions
    from seqrec.training.folder import DATASET, claimed

    where = Placement.parse({key: options.pop(key) for key in Placement.model_fields if key in options})
    config, folder = _config(model, settings, task=task, seed=seed), storage.resolve(out)
    ListOptions.parse({"k": k, "seen": seen})
    with claimed(folder, config):
        finished = _train(config, prepare(log, folder / DATASET, **options), folder, where, refit)
    finished.write_recommendations(folder / "recommendations.parquet", k=k, seen=seen)
    return finished


def load(run: PathLike) -> "Run":
    """Open a finished run, for its `metrics` and to `recommend`."""
    from seqrec.runs.run import Run

    return Run.open(run)


def evaluate(run: PathLike, dataset: PathLike | None = None) -> dict[str, Any]:
    """Score a run's model on the held-out parts of a dataset, by default its own. Nothing is written.

    On its own dataset that is the model from before any refit; on another, the one that is served.
    """
    from seqrec.evaluation import evaluator
    from seqrec.runtime import Runtime

    finished = load(run)
    data = finished.dataset if dataset is None else Dataset.open(dataset)
    bundle = finished.held_out_bundle if data.hash == finished.manifest["dataset_hash"] else finished.bundle
    evaluator.require_held_out(data, "rating" if bundle.description.scale else "ranking")
    if data.hash != finished.manifest["dataset_hash"]:
        logger.warning(
            "These metrics are honest only if the model was not trained on this dataset's held-out events"
        )
    return evaluator.evaluate_parts(bundle.ranker, data, Runtime(bundle.ranker.model.device), bundle)


def _config(model: PathLike, settings: Mapping[str, Any] | None, **options: Any) -> "Config":
    from seqrec.recipes import load_config

    given = {name: value for name, value in options.items() if value is not None}
    return load_config(model, {**(settings or {}), **given})


def _train(config: "Config", dataset: Dataset, out: Path, placement: Placement, refit: bool) -> "Run":
    from seqrec.console import training_display
    from seqrec.devices import default_device
    from seqrec.evaluation.evaluator import require_held_out
    from seqrec.runtime import Runtime
    from seqrec.training.folder import is_finished, mark_finished, record_config
    from seqrec.training.job import TrainingJob

    require_held_out(dataset, config.task)
    if config.model.kind == "transformer" and not dataset.targets(first_target=1):
        raise SeqrecError(
            "no user has two training events, so there is no next item to learn from; "
            "give longer histories, or use --model popular"
        )
    record_config(out, config, dataset)
    if is_finished(out):
        if load(out).metrics["refit"] != refit:
            held = "without" if refit else "with"
            raise SeqrecError(f"{out} holds this run {held} a refit; choose another --out, or delete it")
        logger.info(f"{out} already holds this run")
        mark_finished(out, dataset)  # which may have moved
        return load(out)
    job = TrainingJob(config, dataset, out, refit)
    with training_display() as listener:
        if placement.on_ray:
            from seqrec.distributed.launch import launch

            launch(job, placement, listener)
        else:
            job(Runtime(default_device(), listener))
    return load(out)
