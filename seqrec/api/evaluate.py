"""Scoring a finished run."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from seqrec.api.parent import Parent
from seqrec.artifacts.run_folder import MODEL
from seqrec.data import overlap
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.evaluation import evaluator
from seqrec.inference.run import Run
from seqrec.runtime import Runtime
from seqrec.scratch import scratch_folder
from seqrec.storage import PathLike

logger = logging.getLogger("seqrec")


def evaluate(run: PathLike, dataset: PathLike | None = None) -> dict[str, Any]:
    """Score a run's model on the held-out parts of a dataset, by default its own. Nothing is written.

    On its own dataset that is the model from before any refit; on another, the one that is served.
    """
    finished: Run[Any] = Run.open(run)
    data = finished.dataset if dataset is None else Dataset.open(dataset)
    own = finished.was_trained_on(data)
    bundle = finished.held_out_bundle if own else finished.bundle
    evaluator.require_held_out(data, "rating" if bundle.description.scale else "ranking")
    with nullcontext(data) if own else _without_known_answers(finished, data) as honest:
        return evaluator.evaluate_parts(bundle.ranker, honest, Runtime(bundle.ranker.model.device), bundle)


@contextmanager
def _without_known_answers(run: Run[Any], dataset: Dataset) -> Iterator[Dataset]:
    """As for a warm start, the held-out events that the served model was trained on become history."""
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
    with scratch_folder() as scratch:
        yield overlap.scoring_from(dataset, scored_from, scratch / "dataset")
