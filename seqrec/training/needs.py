"""Whether a dataset has what a recipe needs."""

import logging

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.item_text import encode_once
from seqrec.data.manifest import DatasetManifest
from seqrec.errors import SeqrecError
from seqrec.evaluation.evaluator import require_held_out
from seqrec.training.models import facts_of

logger = logging.getLogger("seqrec")


def check_inputs(config: Config, dataset: Dataset, remote: bool = True) -> None:
    """Called once, on the driver, before any worker or trial starts."""
    require_held_out(dataset, config.task)
    if config.model.sequential and not dataset.targets(first_target=1):
        steps = "baskets" if dataset.manifest.baskets else "events"
        problem = f"no user has two training {steps}, so there is no next item to learn from"
        if config.learns or not dataset.manifest.baskets:
            order = ", or --ties ordered if the file's order is real" if dataset.manifest.baskets else ""
            raise SeqrecError(f"{problem}; give longer histories{order}, or use --model popular")
        logger.warning(f"{config.recipe} can do no better than popularity: {problem}")
    if config.task == "rating":
        _mention_what_ratings_ignore(dataset.manifest)
    if "times" in config.needs and "time" not in dataset.manifest.columns:
        otherwise = "set model.times=none" if hasattr(config.model, "times") else "choose another model"
        raise SeqrecError(
            f"{config.recipe} needs the time of each event, and this log has none; "
            f"name their column with --time when preparing it, or {otherwise}"
        )
    if "attributes" in config.needs and "attributes" not in dataset.item_columns:
        raise SeqrecError(
            f"{config.recipe} needs item attributes, and the dataset has none; "
            "prepare the log with --items FILE, a table with columns such as category or brand"
        )
    if config.model.text is not None:
        encode_once(dataset, config.model.text)
    if remote and config.needs - {"times"}:
        facts_of(config, dataset)  # which finds out whether the training part's items have them


def _mention_what_ratings_ignore(manifest: DatasetManifest) -> None:
    if "target_events" in manifest.filters:
        logger.warning(
            "The ratings of all events are predicted; --keep-events narrows them, --target-events not"
        )
    if manifest.baskets and manifest.split.name != "time":
        logger.warning(
            "The split keeps events of one time together; the papers' protocols need --ties ordered"
        )
