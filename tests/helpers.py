"""Small builders that tests share. They need neither Ray nor DuckDB."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch

from seqrec.data.epochs import Dealer, batches
from seqrec.data.facts import Facts, RatingScale
from seqrec.data.histories import Histories, offsets_of
from seqrec.errors import SeqrecError
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner

DATA = Path(__file__).parents[2] / "shared/data"
DOCS = Path(__file__).parents[1] / "docs"
CPU = torch.device("cpu")
SCALE = RatingScale(mean=3.2, deviation=1.1, low=1, high=5)
TINY = {"model.dim": 16, "model.inner": 32, "model.max_len": 12, "train.precision": "fp32"}
QUICK = TINY | {"train.epochs": 2, "train.batch_targets": 256}
FACTOR_SIZES = {
    "model.dim": 8,
    "model.gru": 8,
    "model.atoms": 12,
    "train.epochs": 2,
    "train.precision": "fp32",
}


def blocks(page, language):
    """The fenced blocks of one language on a page of the manual."""
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.DOTALL | re.MULTILINE)


def ragged(lists, ratings=None):
    items = np.array([item for items in lists for item in items], np.int64)
    flat = ratings and np.array([rating for row in ratings for rating in row], np.float32)
    offsets = offsets_of(np.array([len(items) for items in lists], np.int64))
    return Histories(items, offsets, np.arange(len(lists)), flat)


def timed(lists):
    """With random ratings, and timestamps from seconds to months apart."""
    histories = ragged(lists, ratings_for(lists))
    gaps = 10 ** np.random.default_rng(0).uniform(6, 13, len(histories.items))
    return replace(histories, timestamps=gaps.cumsum().astype(np.int64))


def ratings_for(lists, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(1, 6, len(items)).astype(float).tolist() for items in lists]


def random_lists(users, items, shortest, longest, seed=0):
    rng = np.random.default_rng(seed)
    return [rng.integers(items, size=rng.integers(shortest, longest + 1)).tolist() for _ in range(users)]


def as_log(lists):
    events = [{"user": f"u{user}", "item": f"i{item}"} for user, items in enumerate(lists) for item in items]
    return pa.Table.from_pylist(events)


def one_batch(lists, learner=None, ratings=None):
    """All the targets of these histories, with random ratings unless they are given."""
    dealer = replace(learner.dealer(), batch_targets=10**9) if learner else Dealer(12, 3, 10**9, 1)
    (batch,) = batches(dealer.deal(ragged(lists, ratings or ratings_for(lists)), np.random.default_rng(0)))
    return batch


def quick(recipe):
    """Settings that make a recipe train in a moment."""
    config = load_config(recipe, {"task": task_of(recipe)})
    if not config.learns:
        return {}
    wanted = FACTOR_SIZES if config.model.factors else QUICK | {"model.gru": 16}
    has = {f"model.{key}" for key, _ in config.model}
    settings = {key: value for key, value in wanted.items() if key in has or key.startswith("train.")}
    first = {"pretrain.train.epochs": 2, "pretrain.train.precision": "fp32"}
    return settings | (first if config.pretrain else {})


def task_of(recipe):
    """The first task that a recipe can do."""
    try:
        return load_config(recipe, {}).task
    except SeqrecError:
        return "rating"


def features(items):
    """Random text vectors, and attributes in two fields, which some items lack."""
    rng = np.random.default_rng(0)
    attributes = np.stack([rng.integers(3, size=items), rng.choice([-1, 3, 4], items)], 1)
    text = rng.normal(size=(items, 6)).astype(np.float32)
    return {"text": text, "attributes": attributes, "fields": np.array([0, 0, 0, 1, 1])}


def without_dropout(recipe):
    config = load_config(recipe, {"task": task_of(recipe)})
    stages = {"": config, "pretrain.": config.pretrain}
    return {
        f"{key}model.dropout": 0 for key, stage in stages.items() if stage and hasattr(stage.model, "dropout")
    }


def make_learner(items, changes=None, runtime=None, recipe="ufrec", stage=-1):
    """A learner without dropout, with weights large enough for every term to matter."""
    config = load_config(recipe, quick(recipe) | without_dropout(recipe) | (changes or {}))
    facts = Facts(np.arange(1, items + 1), 50, SCALE if config.task == "rating" else None, features(items))
    learner = Learner(config.stages[stage], facts, 0, runtime or Runtime(CPU))
    generator = torch.Generator().manual_seed(1)
    with torch.no_grad():
        for weight in learner.network.parameters():
            weight += 0.3 * torch.randn(weight.shape, generator=generator).to(weight.device)
    return learner


def gradients(learner):
    """Each parameter's gradient as the optimiser would see it, dense and on the CPU. Clears them."""
    for optimizer in learner.sparse_optimizers:
        rows, values = optimizer.take_gradient()
        (table,) = optimizer.source
        table.grad = torch.zeros_like(table).index_copy_(0, rows, values)
    trained = {name: weight for name, weight in learner.network.named_parameters() if weight.requires_grad}
    found = {name: weight.grad.cpu().clone() for name, weight in trained.items()}
    learner.network.zero_grad()
    return found
