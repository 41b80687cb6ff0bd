"""One trial of a sweep: training that sees the validation part, and never the test part."""

from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Literal

from pydantic import BaseModel

from seqrec.artifacts.run_folder import SCORES
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.evaluation.evaluator import evaluate
from seqrec.evaluation.scores_file import writing_scores
from seqrec.runtime import Runtime
from seqrec.training.job import guarded
from seqrec.training.journal import Archive
from seqrec.training.loop import Pause
from seqrec.training.models import facts_of
from seqrec.training.stages import fit_stages
from seqrec.training.validation import Validation

Status = Literal["waiting", "running", "finished", "stopped", "out of time", "failed", "skipped"]
RANKING_SCORES = ("hr@10", "ndcg@10", "ndcg@20")


class Outcome(BaseModel):
    status: Status
    epochs: int = 0
    best_epoch: int = 0
    scopes: dict[str, dict[str, float]] = {}
    """The best epoch's scores on validation, in each scope that its lists could be served in."""
    rungs: dict[int, dict[str, float]] = {}
    """`merits` at each epoch at which ASHA judged it."""
    seconds: float = 0.0
    error: str | None = None

    @property
    def merits(self) -> dict[str, float]:
        return {scope: merit(scores) for scope, scores in self.scopes.items()}


def metric_of(scores: dict[str, float]) -> str:
    """What trials are compared by."""
    return "rmse" if "rmse" in scores else "ndcg@10"


def merit(scores: dict[str, float]) -> float:
    """That metric, signed so that more is better."""
    return -scores["rmse"] if "rmse" in scores else scores["ndcg@10"]


@dataclass(frozen=True)
class TrialJob:
    config: Config
    dataset: Dataset
    archive: Archive

    def __call__(self, runtime: Runtime, pause: Pause) -> Outcome:
        """Train on from the checkpoint, until the end or the pause."""
        with guarded(runtime, self.archive, self.dataset):
            facts = facts_of(self.config, self.dataset)
            fitted = fit_stages(self.config, self.dataset, facts, runtime, self.archive, pause=pause)[-1]
            served = self.config.train.model_copy(update={"watch": "served"})
            scopes = self._scored(Validation(fitted.model, facts, self.dataset, served, runtime), runtime)
        return Outcome(
            status="running" if fitted.paused else "finished",
            epochs=len(fitted.position.epochs),
            best_epoch=fitted.position.best_epoch,
            scopes=scopes,
        )

    def _scored(self, validation: Validation, runtime: Runtime) -> dict[str, dict[str, float]]:
        """Each user's outcomes are kept, to tell the winner's lead from noise."""
        self.archive.lease.check()
        path = self.archive.folder / SCORES
        with writing_scores(path) if runtime.rank == 0 else nullcontext(lambda *_: None) as keep:
            kept = partial(keep, "validation")
            metrics = evaluate(validation.ranker, validation.users, validation.measure, runtime, kept).metrics
        if "frozen" in metrics:
            return {"frozen": {"rmse": metrics["frozen"]["rmse"], "rolling_rmse": metrics["rolling"]["rmse"]}}
        return {scope: {name: found[name] for name in RANKING_SCORES} for scope, found in metrics.items()}
