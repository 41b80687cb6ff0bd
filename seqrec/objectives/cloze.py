"""BERT4Rec's loss: hide some items of each window, and name them from those on both sides."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import torch
from pydantic import Field

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories, ranges
from seqrec.devices import upload
from seqrec.models.base import Model
from seqrec.models.config import ModelConfig
from seqrec.models.sequential.bert4rec import Bidirectional, BidirectionalConfig
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.config import ObjectiveConfig
from seqrec.objectives.sampled import Negatives, sampled_loss


class ClozeConfig(ObjectiveConfig):
    kind = "cloze"
    main = True

    mask: float = Field(0.2, gt=0, le=1)
    """The chance that an item is hidden."""
    last: float = Field(0.5, ge=0, le=1)
    """The chance that a window's last item is hidden anyway, as it is when predicting."""
    shorten: float = Field(0.0, ge=0, le=1)
    """The chance that a window ends at a random one of its targets, so that any item can be the last."""
    loss: Literal["softmax", "bpr"] = "softmax"
    """How a hidden item is set against the others."""

    @property
    def softmax(self) -> bool:
        return self.loss == "softmax"

    def check(self, model: ModelConfig) -> None:
        if not isinstance(model, BidirectionalConfig):
            raise ValueError(f"objectives.{self.kind} is for the models bert4rec and bidirectional")

    def build(self, model: Model, facts: Facts) -> Objective:
        return Cloze(self)


@dataclass(frozen=True)
class Puzzle:
    """The windows of a global batch, with their targets as part of them."""

    whole: Histories
    hidden: np.ndarray
    """For each event."""
    mine: np.ndarray
    """For each event, whether its window is this worker's."""

    def states(self, step: Step, wanted: np.ndarray) -> torch.Tensor:
        """At those of this worker's events that are `wanted`."""
        masked = replace(self.whole, items=np.where(self.hidden, UNKNOWN, self.whole.items)).take(
            step.windows
        )
        wanted = wanted[self.mine]
        return read(step, Batch(masked, masked.owners[wanted], ranges(1, masked.lengths)[wanted]))


def read(step: Step, batch: Batch) -> torch.Tensor:
    assert isinstance(step.model, Bidirectional)
    return step.model.read(batch)


class Cloze(Objective):
    def __init__(self, config: ClozeConfig) -> None:
        super().__init__()
        self.cloze = config
        self.negatives = Negatives()

    def forward(self, step: Step) -> dict[str, Term]:
        puzzle = self.puzzle(step)
        return {"cloze": self.guess(step, puzzle, puzzle.states(step, puzzle.hidden))}

    def puzzle(self, step: Step) -> Puzzle:
        batch, rng = step.batch, step.random("cloze")
        ends = step.random("ends")
        dropped = ends.integers(batch.sizes) * (ends.random(len(batch)) < self.cloze.shorten)
        lengths = np.minimum(
            batch.stop - dropped - batch.start, step.model.window + 1
        )  # a basket may be long
        whole = batch.histories.cut(batch.owners, batch.start, lengths)
        hidden, owners = rng.random(len(whole.items)) < self.cloze.mask, whole.owners
        hidden[whole.offsets[1:] - 1] |= rng.random(len(whole)) < self.cloze.last
        return Puzzle(whole, hidden, (owners >= step.windows.start) & (owners < step.windows.stop))

    def guess(self, step: Step, puzzle: Puzzle, states: torch.Tensor) -> Term:
        """The loss of this worker's hidden items, from their states."""
        items, mine = puzzle.whole.items[puzzle.hidden], puzzle.mine[puzzle.hidden]
        if self.cloze.softmax:
            return Term(step.catalogue_loss(step.model.queries(states), items[mine])[0], len(items))
        owners = step.batch.owners[puzzle.whole.owners[puzzle.hidden]]
        drawn, valid = self.negatives.draw(step, owners, items[:, None])
        scores = step.model.score_sets(states, np.hstack([items[:, None], drawn])[mine])
        losses = sampled_loss("bpr", scores[:, :1], scores[:, 1:], upload(valid[mine], step.device, bool))
        return Term(losses.sum(), len(items))
