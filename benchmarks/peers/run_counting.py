"""RecTools' EASE and implicit's cosine kNN on one thread, with each user's ten best unseen items.

Usage: run_counting.py METHOD EVENTS.npz OUT.npz SETTINGS_JSON

The events are distinct pairs of indices. The time to build the peer's own input is not counted.
"""

import json
import sys
import time

import numpy as np
import pandas as pd
from implicit.nearest_neighbours import CosineRecommender
from rectools.dataset import Dataset, IdMap, Interactions
from rectools.models import EASEModel
from scipy import sparse
from threadpoolctl import threadpool_limits

TOP = 10

method, source, out, text = sys.argv[1:]
events, settings = dict(np.load(source)), json.loads(text)
users, items = (np.arange(count) for count in events["shape"])
threadpool_limits(1)

if method == "ease":
    table = pd.DataFrame({"user_id": events["users"], "item_id": events["items"], "weight": 1, "datetime": 0})
    data = Dataset(IdMap(users), IdMap(items), Interactions(table))
    model = EASEModel(regularization=settings["penalty"], recommend_n_threads=1)
    started = time.process_time()
    model.fit(data)
    fitted, weights = time.process_time(), model.weight
    model.weight = weights.T  # or it would rank by the transpose of the paper's matrix
    found = model.recommend(users, data, TOP, filter_viewed=True)
    listed = time.process_time()
    lists = found["item_id"].to_numpy().reshape(-1, TOP)
else:
    data = sparse.csr_matrix((np.ones(len(events["users"])), (events["users"], events["items"])))
    model = CosineRecommender(K=settings["neighbours"], num_threads=1)
    started = time.process_time()
    model.fit(data, show_progress=False)
    fitted = time.process_time()
    lists, _ = model.recommend(users, data, N=TOP)
    listed = time.process_time()
    weights = model.similarity.toarray()

np.savez(out, lists=lists, largest=np.sort(weights)[:, -TOP:])
print(json.dumps({"fit": fitted - started, "lists": listed - fitted}))
