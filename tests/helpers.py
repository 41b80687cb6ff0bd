"""Small builders that tests share. They need neither Ray nor DuckDB."""

import numpy as np
import pyarrow as pa
import torch

from seqrec.config import load_config
from seqrec.data.epochs import Dealer, batches
from seqrec.data.histories import Histories, offsets_of
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner

CPU = torch.device("cpu")
TINY = {"model.dim": 16, "model.inner": 32, "model.max_len": 12, "train.precision": "fp32"}
QUICK = TINY | {"train.epochs": 2, "train.batch_targets": 256}


def ragged(lists):
    items = np.array([item for items in lists for item in items], np.int64)
    return Histories(items, offsets_of(np.array([len(items) for items in lists], np.int64)))


def random_lists(users, items, shortest, longest, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(items, size=rng.integers(shortest, longest + 1)).tolist() for _ in range(users)]


def as_log(lists):
    events = [{"user": f"u{user}", "item": f"i{item}"} for user, items in enumerate(lists) for item in items]
    return pa.Table.from_pylist(events)


def one_batch(lists, window=12):
    (batch,) = batches(Dealer(window, 3, 10**9, 1).deal(ragged(lists), np.random.default_rng(0)))
    return batch


def make_learner(items, changes=None, runtime=None, recipe="ufrec"):
    """A learner without dropout, with weights large enough for every term to matter."""
    config = load_config(recipe, TINY | {"model.dropout": 0} | (changes or {}))
    learner = Learner(config, np.arange(1, items + 1), runtime or Runtime(CPU))
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in learner.network.parameters():
            weight += 0.3 * torch.randn(weight.shape, generator=generator).to(weight.device)
    return learner


def gradients(learner):
    """Each parameter's gradient as the optimiser would see it, dense and on the CPU. Clears them."""
    for optimizer in learner.sparse_optimizers:
        rows, values = optimizer.take_gradient()
        table = learner.network.model.items.weight
        table.grad = torch.zeros_like(table).index_copy_(0, rows, values)
    found = {name: weight.grad.cpu().clone() for name, weight in learner.network.named_parameters()}
    learner.network.zero_grad()
    return found
