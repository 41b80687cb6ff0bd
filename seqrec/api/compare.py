"""Comparing finished runs."""

from typing import Any

from seqrec.api.options import COMPARE
from seqrec.api.parent import Parent
from seqrec.artifacts.run_folder import MODEL
from seqrec.data.dataset import Dataset
from seqrec.evaluation.options import CompareOptions
from seqrec.options import keywords
from seqrec.report.comparison import Common, Comparison, compare_runs
from seqrec.report.scores import run_in
from seqrec.storage import PathLike


@keywords(COMPARE)
def compare(*runs: PathLike, **options: Any) -> Comparison:
    """Test each system against the first, user by user. Runs that differ only in seed are one system.

    A sweep stands for its winner. Nothing is written.
    """
    chosen, opened = CompareOptions.among(options), [run_in(run) for run in runs]
    if chosen.dataset is None:
        return compare_runs(opened, None, chosen)
    dataset = Dataset.open(chosen.dataset)
    common = Common(dataset, opened, lambda run: Parent(run).first_unseen(MODEL, dataset))
    return compare_runs(opened, common, chosen)
