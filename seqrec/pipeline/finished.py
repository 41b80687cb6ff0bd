"""Opening and scoring a finished run."""

import logging
from typing import TYPE_CHECKING, Any

from seqrec.data.dataset import Dataset
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.runs.run import Run

logger = logging.getLogger("seqrec")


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
    bundle = (
        finished.held_out_bundle if data.hash == finished.manifest.get("dataset_hash") else finished.bundle
    )
    evaluator.require_held_out(data, "rating" if bundle.description.scale else "ranking")
    if data.hash != finished.manifest.get("dataset_hash"):
        logger.warning(
            "These metrics are honest only if the model was not trained on this dataset's held-out events"
        )
    return evaluator.evaluate_parts(bundle.ranker, data, Runtime(bundle.ranker.model.device), bundle)
