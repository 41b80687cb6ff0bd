"""Comparing finished runs, and their reports."""

import logging
from typing import TYPE_CHECKING, Any

from seqrec.data.dataset import Dataset
from seqrec.storage import Location, PathLike

if TYPE_CHECKING:
    from seqrec.inference.run import Run
    from seqrec.report.comparison import Common, Comparison

logger = logging.getLogger("seqrec")


def compare(*runs: PathLike, dataset: PathLike | None = None, **options: Any) -> "Comparison":
    """Test each system against the first, user by user. Runs that differ only in seed are one system.

    The options are `metrics`, `scopes`, `part` and `alpha`. With a `dataset` the models are scored on that,
    for the users whose held-out events none was trained on. A sweep stands for its winner.
    Nothing is written.
    """
    from seqrec.evaluation.options import CompareOptions
    from seqrec.report.comparison import compare_runs
    from seqrec.report.scores import run_in

    chosen, opened = CompareOptions.parse(options), [run_in(run) for run in runs]
    return compare_runs(opened, None if dataset is None else _common(Dataset.open(dataset), opened), chosen)


def _common(dataset: Dataset, runs: "list[Run]") -> "Common":
    from seqrec.api.parent import Parent
    from seqrec.artifacts.run_folder import MODEL
    from seqrec.report.comparison import Common

    return Common(dataset, runs, lambda run: Parent(run).first_unseen(MODEL, dataset))


def write_report(run: PathLike) -> Location:
    """Write report.html in a run or a sweep, anew, and return its path."""
    from seqrec.report.page import write_pages

    return write_pages(run, again=True)


def report_once(folder: Location) -> None:
    """Write the report if it is missing. The run is finished by now, so a failure is only a warning."""
    try:
        from seqrec.report.page import write_pages

        write_pages(folder, again=False)
    except Exception as error:
        logger.warning(f"{folder} is complete, but has no report ({error!r}); try `seqrec report {folder}`")
