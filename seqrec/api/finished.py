"""Opening a finished run, scoring it and writing its lists."""

import logging
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, overload

from seqrec.data.dataset import Dataset
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.options import LISTS
from seqrec.options import declared, keywords
from seqrec.storage import PathLike

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from seqrec.inference.run import Run

RAY_SECONDS = 60
"""Lists that one core makes sooner than this are not worth starting Ray's workers for."""

logger = logging.getLogger("seqrec")


@overload
def load(run: PathLike, *, frames: Literal[False] = False) -> "Run[pa.Table]": ...
@overload
def load(run: PathLike, *, frames: Literal[True]) -> "Run[pd.DataFrame]": ...
def load(run: PathLike, *, frames: bool = False) -> "Run[Any]":
    """Open a finished run, or a model folder alone. With `frames`, its results are pandas data frames."""
    from seqrec.inference.run import Run

    return Run.open(run, frames)


@keywords(LISTS | declared(Placement))
def recommend(run: PathLike, out: PathLike, **options: Any) -> None:
    """Write a run's lists to a .parquet or .csv file, whole or not at all.

    It takes the options of `Run.recommend`. With any of `workers`, `gpus_per_worker`, `cpus_per_worker` or
    `address`, or inside a Ray job, Ray Data makes the lists.
    """
    from seqrec.inference.output import write_tables

    with listing(load(run), **options) as tables:
        write_tables(tables, out)


@contextmanager
def listing(run: "Run[Any]", history: Any = None, **options: Any) -> Iterator[Iterator["pa.Table"]]:
    """What `Run.lists` gives, from this process or from Ray."""
    placement = Placement.among(options)
    lister, pieces = run.work(options | {"history": history})
    if options.get("seen") is None:
        logger.info(
            f"Lists {run.bundle.description.seen} the items already in a history; --seen changes that"
        )
    if lister.index:
        logger.info("Lists come from the model's approximate index; --exact scores every item")
    if not placement.on_ray or history is not None or options.get("user") is not None:
        yield map(lister.table, pieces)
        return
    from seqrec.distributed.lists import on_ray

    with on_ray(lister, pieces, placement) as tables:
        yield tables


def write_all_lists(run: "Run[Any]", out: PathLike, placement: Placement, **options: Any) -> None:
    """Every user's lists: on the Ray that the run was trained on, if that should pay, or else here."""
    manifest = run.dataset.manifest
    seconds = manifest.users * (5e-5 + 2e-9 * manifest.items)
    if seconds > RAY_SECONDS and (placement.max_workers > 1 or placement.gpus_per_worker):
        recommend(run, out, **placement.given(), **options)
    else:
        run.write_recommendations(out, **options)


def evaluate(run: PathLike, dataset: PathLike | None = None) -> dict[str, Any]:
    """Score a run's model on the held-out parts of a dataset, by default its own. Nothing is written.

    On its own dataset that is the model from before any refit; on another, the one that is served.
    """
    from seqrec.evaluation import evaluator
    from seqrec.runtime import Runtime

    finished = load(run)
    data = finished.dataset if dataset is None else Dataset.open(dataset)
    own = finished.was_trained_on(data)
    bundle = finished.held_out_bundle if own else finished.bundle
    evaluator.require_held_out(data, "rating" if bundle.description.scale else "ranking")
    with nullcontext(data) if own else _without_known_answers(finished, data) as honest:
        return evaluator.evaluate_parts(bundle.ranker, honest, Runtime(bundle.ranker.model.device), bundle)


@contextmanager
def _without_known_answers(run: "Run[Any]", dataset: Dataset) -> Iterator[Dataset]:
    """As for a warm start, the held-out events that the served model was trained on become history."""
    from seqrec.api.parent import Parent
    from seqrec.artifacts.run_folder import MODEL
    from seqrec.data import overlap

    try:
        run.require_run("a record of what it was trained on")
        scored_from = Parent(run).first_unseen(MODEL, dataset)
    except SeqrecError:  # a model alone, or a run whose dataset is gone
        scored_from = None
        logger.warning(
            "These metrics are honest only if the model was not trained on this dataset's held-out events; "
            "that takes the whole run and its own dataset to check"
        )
    if scored_from is None:
        yield dataset
        return
    left = overlap.scored_events(dataset, scored_from)
    if not all(left.values()):
        raise SeqrecError(
            f"the model was trained on all the {min(left, key=left.__getitem__)} events of {dataset.path}; "
            "prepare a log that has newer events, or leave out the dataset"
        )
    logger.warning(
        "The model was trained on some of this dataset's held-out events. Only the later ones are scored: "
        f"{left['validation']:,} for validation and {left['test']:,} for test"
    )
    with tempfile.TemporaryDirectory(prefix="seqrec-") as scratch:
        yield overlap.scoring_from(dataset, scored_from, Path(scratch) / "dataset")
