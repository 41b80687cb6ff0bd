"""L_M: softmax cross-entropy of the next item over the catalogue."""

from seqrec.objectives.base import Objective, Step, Term
from seqrec.settings import Settings


class NextItemConfig(Settings):
    def build(self, dim: int) -> Objective:
        return NextItem()


class NextItem(Objective):
    def forward(self, step: Step) -> dict[str, Term]:
        loss, entropy = step.next_item
        return {"next_item": Term(loss, step.targets), "entropy": Term(entropy.sum(), step.targets, weight=0)}
