"""Ratings for given pairs of a user and an item."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import torch

from seqrec.artifacts.bundle import Bundle
from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN, Histories
from seqrec.inference.lists import Users
from seqrec.ranking.states import ratings_of, states_of

PAIRS_AT_ONCE = 1 << 16


def predict_ratings(bundle: Bundle, pairs: pa.Table, groups: Iterable[Users]) -> pa.Table:
    """`pairs` with `prediction`, `known_user` and `known_item`. Each user's state follows their history."""
    model = bundle.ranker.model
    asked = pairs["user_id"].combine_chunks().dictionary_encode()
    places = {user: place for place, user in enumerate(asked.dictionary.to_pylist())}
    nobody = Histories(np.empty(0, np.int64), np.zeros(2, np.int64), np.array([UNKNOWN]))
    states, known = states_of(model, Batch.whole(nobody)).repeat(len(places), 1), np.zeros(len(places), bool)
    for user_ids, histories in groups:
        found = np.array([places.get(user, UNKNOWN) for user in user_ids.to_pylist()])
        if len(rows := np.flatnonzero(found != UNKNOWN)):
            states[torch.from_numpy(found[rows])] = states_of(model, Batch.whole(histories.take(rows)))
            # A model without a user table knows users by their histories alone.
            known[found[rows]] = model.users is None or model.knows(histories.users[rows])
    users, items = asked.indices.to_numpy().astype(np.int64), bundle.item_indices(pairs["item_id"])
    parts = (slice(start, start + PAIRS_AT_ONCE) for start in range(0, len(pairs), PAIRS_AT_ONCE))
    ratings = np.concatenate(
        [ratings_of(model, states[torch.from_numpy(users[part])], items[part]) for part in parts]
    )
    columns = {"prediction": ratings, "known_user": known[users], "known_item": items != UNKNOWN}
    return pa.table({"user_id": pairs["user_id"], "item_id": pairs["item_id"], **columns})
