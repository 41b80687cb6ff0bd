"""What a finished run has recorded of itself."""

from seqrec import storage
from seqrec.artifacts.manifests import SweepManifest, current
from seqrec.artifacts.run_folder import SCORES, SWEEP
from seqrec.data.shards import Part
from seqrec.evaluation.evaluator import score
from seqrec.evaluation.outcomes import Outcomes
from seqrec.evaluation.scores_file import read_scores
from seqrec.inference.run import Run
from seqrec.inference.sweep import BEST, TABLE
from seqrec.storage import Location


def is_sweep(folder: Location) -> bool:
    return (folder / TABLE).is_file()


def run_in(path: storage.PathLike) -> Run:
    """A sweep stands for its winner."""
    folder = current(storage.resolve(path))
    if not is_sweep(folder):
        return Run.open(folder)
    SweepManifest.read(folder)
    return Run.open(folder.parent if folder.name == SWEEP and not (folder / BEST).exists() else folder / BEST)


def outcomes_of(run: Run, part: Part = "test") -> Outcomes:
    """Only a run that has lost its scores needs its model and its dataset for this."""
    if (run.path / SCORES).exists():
        return read_scores(run.path / SCORES, part)
    return score(run.held_out_bundle, run.dataset, part)


def main_metric(run: Run) -> str:
    return "rmse" if run.metrics["protocol"]["task"] == "rating" else "ndcg@10"
