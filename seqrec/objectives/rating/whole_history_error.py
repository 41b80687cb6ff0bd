"""SVD++'s loss: the squared error of a rating predicted from all the items of its user's training part."""

from dataclasses import replace

import numpy as np

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.base import Model
from seqrec.objectives.base import Objective, Step, Term
from seqrec.objectives.rating.squared_error import squared_errors, target_ratings
from seqrec.objectives.rating.tailored import TailoredConfig


class WholeHistoryErrorConfig(TailoredConfig):
    kind = "whole_history_error"
    models = ("svdpp", "timesvdpp")  # they read no ratings

    def build(self, model: Model, facts: Facts) -> Objective:
        return WholeHistoryError()


class WholeHistoryError(Objective):
    def forward(self, step: Step) -> dict[str, Term]:
        model, share = step.model, step.share
        whole, owners = (
            Batch.whole(share.histories.take(share.owners)),
            np.repeat(np.arange(len(share)), share.sizes),
        )
        if model.reads_query_time:
            states = model.encode(
                replace(whole.take(owners), query_times=share.histories.times[share.events])
            )
        else:
            states = model.encode(whole).index_select(0, step.tensor(owners))
        errors = squared_errors(model.score_pairs(states, step.next_items), target_ratings(step))
        return {"squared_error": Term(errors.sum(), step.targets)}
