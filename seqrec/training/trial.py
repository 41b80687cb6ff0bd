"""One trial of a sweep: training that sees the validation part, and never the test part."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.runtime import Runtime
from seqrec.training.job import guarded
from seqrec.training.journal import Archive
from seqrec.training.loop import Pause
from seqrec.training.models import facts_of
from seqrec.training.stages import fit_stages
from seqrec.training.validation import Validation

Status = Literal["waiting", "running", "finished", "stopped", "out of time", "failed", "skipped"]


class Outcome(BaseModel):
    status: Status
    epochs: int = 0
    best_epoch: int = 0
    validation: dict[str, float] = {}
    """The scores of the best epoch."""
    merits: list[float] = []
    """`merit` of each epoch."""
    seconds: float = 0.0
    error: str | None = None

    def merit_at(self, epoch: float) -> float:
        """The best so far."""
        return max(self.merits[: int(min(epoch, len(self.merits)))])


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
            position, train = fitted.position, self.config.train
            scores = [epoch["validation"] for epoch in position.epochs] or [
                Validation(fitted.model, facts, self.dataset, train, runtime).scores()  # it has no epochs
            ]
        return Outcome(
            status="running" if fitted.paused else "finished",
            epochs=len(position.epochs),
            best_epoch=position.best_epoch,
            validation=scores[position.best_epoch - 1],
            merits=list(map(merit, scores)),
        )
