"""S3-Rec's four pretraining losses: hidden items, the attributes of seen and of hidden items, and segments.

Hidden items are scored by the model itself, with no head in between, so validation can end this stage.
"""

from dataclasses import replace

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, Histories, ranges
from seqrec.models.base import Model
from seqrec.models.layers.attention import linear
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.cloze import Cloze, ClozeConfig, read
from seqrec.objectives.contrastive.augmentations import random_runs
from seqrec.registry import Need


class PretextConfig(ClozeConfig):
    kind = "pretext"

    seen_attributes: NonNegativeFloat = 0.2
    """The weight of predicting the attributes of the items that are shown (AAP)."""
    hidden_attributes: NonNegativeFloat = 1.0
    """The weight of predicting those of the hidden items (MAP)."""
    segments: NonNegativeFloat = 0.5
    """The weight of predicting a hidden segment (SP)."""
    anchors: PositiveInt = 32
    """The most windows of a global batch that SP takes."""

    @property
    def needs(self) -> set[Need]:
        return {"attributes"}

    def build(self, model: Model, facts: Facts) -> Objective:
        return Pretext(self, model.items.weight.shape[1], facts)


class Pretext(Cloze):
    def __init__(self, config: PretextConfig, dim: int, facts: Facts) -> None:
        super().__init__(config)
        self.config, self.attributes = config, facts.features["attributes"]
        self.seen_head, self.hidden_head, self.segment_head = (linear(dim, dim) for _ in range(3))
        self.attribute_vectors = linear(dim, len(facts.features["fields"]))
        # Without these biases, every state would move the same way to say that most attributes are absent.
        self.attribute_vectors.bias.data = _log_odds(facts)

    def forward(self, step: Step) -> dict[str, Term]:
        config, puzzle = self.config, self.puzzle(step)
        states = puzzle.states(step, puzzle.mine)
        items, hidden = puzzle.whole.items[puzzle.mine], puzzle.hidden[puzzle.mine]
        at_seen, at_hidden = (
            states.index_select(0, step.tensor(np.flatnonzero(rows))) for rows in (~hidden, hidden)
        )
        guess = self.guess(step, puzzle, at_hidden)
        # The original adds up the four sums, so all are divided by one count.
        return {
            "cloze": guess,
            "seen_attributes": Term(
                self._attributes(step, self.seen_head(at_seen), items[~hidden]),
                guess.count,
                config.seen_attributes,
            ),
            "hidden_attributes": Term(
                self._attributes(step, self.hidden_head(at_hidden), items[hidden]),
                guess.count,
                config.hidden_attributes,
            ),
            "segments": Term(self._segments(step, puzzle.whole), guess.count, config.segments),
        }

    def _attributes(self, step: Step, states: torch.Tensor, items: np.ndarray) -> torch.Tensor:
        """Binary cross-entropy of all attributes: softplus(x), less x where the item has the attribute."""
        logits, own = self.attribute_vectors(states).float(), step.tensor(self.attributes[items])
        return F.softplus(logits).sum() - (logits.gather(1, own.clamp(min=0)) * (own != UNKNOWN)).sum()

    def _segments(self, step: Step, whole: Histories) -> torch.Tensor:
        """The rest of a window should match its own run better than a run from anywhere in the pool."""
        rng, pool = step.random("segments"), step.batch.histories.items
        windows, mine = step.some_windows(self.config.anchors, rng)
        chosen = whole.take(windows)
        sizes = 1 + rng.integers(chosen.lengths // 2)
        run, foreign = random_runs(chosen, sizes, rng), np.full(len(chosen.items), UNKNOWN)
        foreign[run] = pool[ranges(rng.integers(len(pool) - sizes + 1), sizes)]
        rest, own, other = (
            read(step, Batch.whole(replace(chosen, items=items).take(mine)))
            for items in (np.where(run, UNKNOWN, chosen.items), np.where(run, chosen.items, UNKNOWN), foreign)
        )
        # Scaled up to all the windows of the batch.
        return F.softplus((self.segment_head(rest) * (other - own)).sum(1)).sum() * (len(whole) / len(chosen))


def _log_odds(facts: Facts) -> torch.Tensor:
    """Of each attribute, that a training event's item has it."""
    attributes, counts = facts.features["attributes"], facts.counts
    items, _ = present = np.nonzero(attributes != UNKNOWN)
    events = np.bincount(attributes[present], counts[items], len(facts.features["fields"]))
    return torch.tensor(np.log((events + 1) / (counts.sum() - events + 1))).float()
