"""Comparing finished runs, and their reports."""

import logging
from typing import TYPE_CHECKING, Any

from seqrec.data.dataset import Dataset
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.report.comparison import Comparison

logger = logging.getLogger("seqrec")


def compare(*runs: PathLike, dataset: PathLike | None = None, **options: Any) -> "Comparison":
    """Test each system against the first, user by user. Runs that differ only in seed are one system.

    The options are `metrics`, `scopes`, `part` and `alpha`. With a `dataset` the models are scored on that,
    as by `evaluate`. A sweep stands for its winner. Nothing is written.
    """
    from seqrec.report.comparison import CompareOptions, compare_runs
    from seqrec.report.scores import run_in

    chosen, data = CompareOptions.parse(options), None if dataset is None else Dataset.open(dataset)
    return compare_runs([run_in(run) for run in runs], data, chosen)
