import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqrec.data.batch import Batch
from seqrec.data.histories import UNKNOWN
from seqrec.models.factor import s2pnm
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from tests import reference
from tests.helpers import CPU, gradients, make_learner, one_batch, quick, ragged, random_lists, ratings_for

ITEMS = 40
LISTS = random_lists(20, ITEMS, 1, 40)
RATINGS = ratings_for(LISTS)
RATING = {"task": "rating"}


def every_prefix(lists=LISTS, ratings=RATINGS, shortest=0):
    histories = ragged(lists, ratings)
    return Batch.runs(histories, shortest, histories.lengths)


def model_of(changes=None):
    return make_learner(ITEMS, RATING | (changes or {}), recipe="s2pnm").network.model


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
@pytest.mark.parametrize("cells", [10**9, 500], ids=["whole", "in parts"])
def test_the_loss_and_gradients_equal_the_padded_equations(activation, cells, device, monkeypatch):
    monkeypatch.setattr(s2pnm, "POSTERIOR_CELLS", cells)
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)  # for the reference
    changes = RATING | {"model.activation": activation, "model.gru": 6, "objectives.penalty": None}
    learner = make_learner(ITEMS, changes, Runtime(device), "s2pnm")
    term = learner.backward(one_batch(LISTS, learner, RATINGS), 1)["squared_error"]
    fast = term.total / term.count, gradients(learner)

    inputs = torch.arange(len(LISTS)), reference.padded(LISTS), reference.padded(RATINGS)
    plain = reference.s2pnm_error(learner.network.model, *(tensor.to(device) for tensor in inputs))
    plain.backward()
    expected = {name: weight.grad.cpu() for name, weight in learner.network.named_parameters()}
    torch.testing.assert_close(fast, (plain, expected), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("activation", ["relu", "tanh", "sigmoid"])
def test_the_posterior_is_a_distribution_and_sparse_under_relu(activation):
    posterior = torch.cat(
        list(model_of({"model.activation": activation}).posterior(every_prefix(shortest=1)))
    )
    assert posterior.min() >= 0
    torch.testing.assert_close(posterior.sum(1), torch.ones(len(posterior)))
    zeros = (posterior == 0).float().mean()
    assert 0.2 < zeros < 0.8 if activation == "relu" else zeros == 0


def test_with_all_of_c_zero_only_the_static_part_is_left():
    learner = make_learner(ITEMS, RATING, recipe="s2pnm")
    model, batch = learner.network.model, every_prefix()
    model.decoder_bias.data.fill_(-1e4)
    assert not torch.cat(list(model.posterior(batch))).any()
    assert model.encode(batch).equal(model.users.weight[batch.owners])
    learner.backward(one_batch(LISTS, learner), 1)
    assert all(grad.isfinite().all() for grad in gradients(learner).values())


@given(user=st.integers(0, len(LISTS) - 1), share=st.floats(0, 0.99))
def test_a_rating_changes_only_its_users_later_predictions(user, share):
    model, position = model_of({"model.activation": "tanh"}), int(share * len(LISTS[user]))
    changed = [list(row) for row in RATINGS]
    changed[user][position] += 2
    batch = every_prefix()
    before, after = (
        model.score_pairs(model.encode(every_prefix(ratings=ratings)), batch.histories.items)
        for ratings in (RATINGS, changed)
    )
    later = (batch.owners == user) & (batch.lengths > position)
    assert before[~later].equal(after[~later])
    assert (before[later][:1] != after[later][:1]).all()


def test_the_variants_keep_one_part_each():
    batch, full, dynamic = every_prefix(), model_of(), model_of({"model.variant": "dynm"})
    static = model_of({"model.variant": "stat"})
    assert static.encode(batch).equal(static.users.weight[batch.owners])
    assert static.window == full.window
    difference = full.encode(batch) - dynamic.encode(batch)
    torch.testing.assert_close(difference[:, :-1], full.users.weight[batch.owners, :-1])


def test_unknown_users_and_items_have_no_vector_and_no_bias():
    model = model_of()
    histories = ragged([[], []])
    histories.users[0] = UNKNOWN
    scores = model.score_pairs(model.encode(Batch.whole(histories)), np.array([7, UNKNOWN]))
    assert scores.tolist() == pytest.approx(
        [3.2 + model.items.weight[7, -1].item(), 3.2 + model.users.weight[1, -1].item()]
    )


def test_the_ranking_loss_equals_a_sum_over_pairs():
    changes = {"objectives.squared_error": {"negatives": 4000, "negative_weight": 0.01}}
    learner = make_learner(5, changes, recipe="biasedmf")
    lists = [[0, 1], [4]]
    total = learner.backward(one_batch(lists, learner), 1)["squared_error"].total
    users, items = learner.network.model.users.weight, learner.network.model.items.weight
    scores = users[:, :-1] @ items[:, :-1].T + users[:, -1:] + items[:, -1]
    expected = sum(
        (1 - scores[user, item]) ** 2
        + 0.01 * 4000 / 5 * (scores[user].square().sum() - scores[user, item] ** 2)
        for user, row in enumerate(lists)
        for item in row
    )
    assert total.item() == pytest.approx(expected.item(), rel=0.04)  # the negatives are drawn


def test_an_epochs_penalty_counts_each_row_once():
    lists = [[0, 1, 2], [1, 2], [2]]  # item i has i + 1 events, as the learner is told
    weights = {"user": 2, "item": 3, "user_bias": 5, "item_bias": 7}
    learner = make_learner(3, {"objectives.penalty": weights}, recipe="biasedmf")
    users, items = (
        learner.network.model.users.weight[:3].square(),
        learner.network.model.items.weight.square(),
    )
    expected = (
        2 * users[:, :-1].sum() + 3 * items[:, :-1].sum() + 5 * users[:, -1].sum() + 7 * items[:, -1].sum()
    )
    torch.testing.assert_close(learner.backward(one_batch(lists, learner), 1)["penalty"].total, expected)


def test_an_event_without_a_rating_adds_no_error():
    learner = make_learner(ITEMS, RATING, recipe="s2pnm")
    terms = [
        learner.backward(one_batch([items], learner, [ratings]), 1)["squared_error"]
        for items, ratings in [([1, 2], [4, 5]), ([1, 2, 3], [4, 5, math.nan])]
    ]
    torch.testing.assert_close(terms[0].total, terms[1].total)


def test_a_step_updates_only_its_own_users():
    learner = make_learner(ITEMS, RATING, recipe="s2pnm")
    learner.step(one_batch(LISTS, learner), 1)  # momentum would keep these users moving
    before = learner.network.model.users.weight.detach().clone()
    learner.step(one_batch(LISTS[:3], learner), 2)
    assert (learner.network.model.users.weight != before).any(1).nonzero().flatten().tolist() == [0, 1, 2]


def test_biasedmf_initialises_the_tables_and_the_recurrent_weights_are_orthogonal():
    start = make_learner(ITEMS, RATING, recipe="biasedmf")
    config = load_config("s2pnm", quick("s2pnm") | RATING)
    model = Learner(config, start.facts, 0, Runtime(CPU), start.network.model).network.model
    assert model.items.weight.equal(start.network.model.items.weight)
    assert model.users.weight.equal(start.network.model.users.weight)
    for gate in model.gru.cell.weight_hh_l0.chunk(3):
        torch.testing.assert_close(gate @ gate.T, torch.eye(8))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the peak memory from /proc")
def test_a_user_of_20000_events_needs_no_square_of_memory():
    script = """
from tests.helpers import *
learner = make_learner(40, {"task": "rating", "model.atoms": 5000}, recipe="s2pnm")
learner.step(one_batch(random_lists(1, 40, 20_000, 20_000), learner), 1)
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    kilobytes = int(subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parents[2]))
    assert kilobytes < 1_200_000  # the attention matrix alone would take 1.6 GB
