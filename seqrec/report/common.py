"""One dataset on which runs that were trained on different ones are compared."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from seqrec.data.dataset import Dataset
from seqrec.data.shards import Part
from seqrec.errors import SeqrecError
from seqrec.evaluation import evaluator
from seqrec.evaluation.outcomes import Outcomes
from seqrec.inference.run import Run
from seqrec.report.scores import outcomes_of

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Common:
    dataset: Dataset
    runs: Sequence[Run]
    first_unseen: Callable[[Run], np.ndarray | None]
    """For each user, the position after the last held-out event that a run's served model has trained on."""

    def outcomes_of(self, run: Run, part: Part) -> Outcomes:
        """Without the users for whom any of the models has seen the answer."""
        if run.was_trained_on(self.dataset):
            outcomes = outcomes_of(run, part)
        else:
            evaluator.require_held_out(self.dataset, run.metrics["protocol"]["task"])
            outcomes = evaluator.score(
                replace(run).bundle, self.dataset, part
            )  # a copy is not kept in memory
        honest = outcomes.take(self._unseen_from[outcomes.columns["user"]] <= outcomes.columns["history"])
        if not len(honest):
            raise SeqrecError(
                f"every user of {self.dataset.path} has {part} events, or later ones, that a model "
                "was trained on; prepare a log that has newer events, or train the runs on this dataset"
            )
        if (left_out := len(outcomes.sizes) - len(honest.sizes)) and run is self.runs[0]:
            logger.warning(
                f"{left_out:,} of {len(outcomes.sizes):,} users are left out, "
                f"as a model was trained on their {part} events or on later ones"
            )
        return honest

    @cached_property
    def _unseen_from(self) -> np.ndarray:
        positions = np.zeros(self.dataset.manifest.users, np.int32)
        for run in self.runs:
            if not run.was_trained_on(self.dataset) and (own := self.first_unseen(run)) is not None:
                positions = np.maximum(positions, own)
        return positions
