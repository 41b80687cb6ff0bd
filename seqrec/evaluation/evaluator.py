"""Evaluation over the whole catalogue, shared among the workers."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch

from seqrec.data.dataset import Dataset
from seqrec.data.histories import Histories
from seqrec.data.shards import Part, read_held_out
from seqrec.errors import SeqrecError
from seqrec.evaluation.metrics import DEPTH, rank_counts, ranking_metrics
from seqrec.runtime import Runtime
from seqrec.serving.ranker import Ranker, Seen

SCOPES: dict[str, Seen] = {"all": "keep", "unseen": "drop"}


@dataclass(frozen=True)
class Scores:
    users: int
    metrics: dict[str, dict[str, float]]
    """By scope: `all` ranks the whole catalogue, `unseen` leaves out each user's earlier items."""


def held_out(
    dataset: Dataset,
    part: Part,
    runtime: Runtime,
    indices: np.ndarray | None = None,
    limit: int | None = None,
) -> Iterator[Histories]:
    """This worker's users, each history ending with its event in `part`.

    `indices` turns the dataset's items into the model's, if the model was trained on another dataset.
    `limit` keeps that many users over all workers: a uniform sample, as users are stored in hash order.
    """
    if indices is None:
        indices = dataset.model_indices()
    for arrays in runtime.feed(partial(read_held_out, part=part), dataset.shards):
        histories = Histories(**arrays)
        yield histories.take(slice(runtime.rank, limit, runtime.world)).recode(indices)
        if limit is not None and (limit := limit - len(histories)) <= 0:
            return


def evaluate(
    ranker: Ranker, users: Iterable[Histories], runtime: Runtime, scopes: tuple[str, ...] = tuple(SCOPES)
) -> Scores:
    """Predict the last event of each history from those before it."""
    counts = np.zeros((len(scopes), DEPTH), np.int64)
    for histories in users:
        earlier, targets = histories.head(histories.lengths - 1), histories.items[histories.offsets[1:] - 1]
        found = ranker.rank(earlier, DEPTH, *(SCOPES[scope] for scope in scopes))
        counts += [rank_counts(lists, targets) for lists in found]
    counts = runtime.sum(torch.from_numpy(counts)).numpy()
    return Scores(int(counts[0].sum()), dict(zip(scopes, map(ranking_metrics, counts), strict=True)))


def evaluate_parts(
    ranker: Ranker, dataset: Dataset, runtime: Runtime, indices: np.ndarray | None = None
) -> dict[str, Any]:
    """Validation and test metrics of every user, with the protocol that comparable runs must share."""
    validation = evaluate(ranker, held_out(dataset, "validation", runtime, indices), runtime)
    test = evaluate(ranker, held_out(dataset, "test", runtime, indices), runtime)
    protocol = {
        "task": "ranking",
        "split": dataset.manifest["split"]["name"],
        "candidates": "whole catalogue",
        "ties": "against the target",
        "dataset_hash": dataset.hash,
    }
    return {"protocol": protocol, "users": test.users, "validation": validation.metrics, "test": test.metrics}


def require_held_out(dataset: Dataset) -> None:
    if not dataset.manifest["split"]["evaluated_users"]:
        raise SeqrecError(
            "no user has the three events that training, validation and test need; "
            "check that the right column is read as the user (--user)"
        )
