import math
import tracemalloc
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.evaluation.evaluator import evaluate
from seqrec.evaluation.held_out import HeldOut
from seqrec.evaluation.ranking import RankingMeasure
from seqrec.models.counting.popular import Popular
from seqrec.ranking import counted, top_k
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import states_of
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from tests import reference
from tests.helpers import CPU, make_learner, ragged, random_lists


def by_counts(counts):
    return Ranker(Popular(torch.tensor(counts)), np.array(counts))


def scored(ranker, lists, held=1, one_list=False):
    users = ragged(lists)
    return evaluate(ranker, [HeldOut(users, users.lengths - held)], RankingMeasure(one_list), Runtime(CPU))


@given(
    catalogue=st.integers(1, 300),
    k=st.integers(1, 40),
    tile=st.tuples(st.integers(1, 2000), st.integers(1, 400), st.integers(1, 12)),
    seed=st.integers(0, 99),
)
def test_tiled_top_k_equals_a_full_sort(catalogue, k, tile, seed):
    torch.manual_seed(seed)
    model = Popular(torch.zeros(catalogue))
    model.items.weight.data = torch.randint(-4, 5, (catalogue, 3)).float()  # exact products, with many ties
    states, excluded = torch.randint(-4, 5, (9, 3)).float(), random_lists(9, catalogue, 0, 30, seed)
    whole = states @ model.items.weight.T
    filtered = whole.clone()
    for row, items in enumerate(excluded):
        filtered[row, items] = -torch.inf
    with patch.object(top_k, "CPU_TILE", tile):
        found = top_k.top_k(model, states, k, [None, Batch.whole(ragged(excluded))])
    for (scores, items), expected in zip(found, (whole, filtered), strict=True):
        assert scores.equal(expected.sort(descending=True).values[:, :k])
        for row, real in enumerate(scores > -torch.inf):
            assert expected[row, items[row, real]].equal(scores[row, real])
            assert len(items[row, real].unique()) == real.sum()


def counting(recipe, counts, lists):
    model = load_config(recipe, {}).model.build(Facts(counts))
    model.prime(lambda: iter([ragged(lists).known()]))
    return Ranker(model, counts)


@pytest.mark.parametrize("recipe", ["popular", "repeat", "transitions"])
@given(
    lists=st.lists(st.lists(st.integers(UNKNOWN, 11), max_size=25), min_size=1, max_size=5),
    k=st.integers(1, 14),
    tile=st.tuples(st.integers(1, 99), st.integers(1, 14), st.integers(1, 9)),
    few_items=st.sampled_from([0, 99]),
    seed=st.integers(0, 99),
)
def test_each_of_many_prefixes_gets_the_best_items_that_it_lacks(recipe, lists, k, tile, few_items, seed):
    rng, histories = np.random.default_rng(seed), ragged(lists)
    ranker = counting(recipe, rng.integers(1, 6, 12), lists)
    batch = Batch.runs(histories, 0, histories.lengths + 1)
    batch = batch.take((rng.random(len(batch)) < 0.8) & (batch.known().lengths > 0))
    with (
        patch.object(top_k, "CPU_TILE", tile),
        patch.multiple(counted, FEW_ITEMS=few_items, STATES_AT_ONCE=tile[2]),
    ):
        both = ranker.rank(batch, k, "keep", "drop")
    for row, (user, length) in enumerate(zip(batch.owners, batch.lengths, strict=True)):
        state = states_of(ranker.model, batch.take([row]))
        scores = dict(enumerate(ranker.model.score_sets(state, np.arange(12)[None])[0].tolist()))
        for found, hidden in zip(both, ([], lists[user][:length]), strict=True):
            best = sorted((scores[item] for item in scores if item not in hidden), reverse=True)[:k]
            items = [item for item in found.items[row] if item != UNKNOWN]
            assert [scores[item] for item in items] == found.scores[row, : len(items)].tolist() == best
            assert len(set(items) - set(hidden)) == len(items)


@pytest.mark.parametrize("items", [50, 4000, 20_000])
def test_a_long_history_is_evaluated_in_little_memory(items):
    lists = random_lists(1, items, 20_000, 20_000)
    ranker = counting("popular", np.bincount(lists[0], minlength=items), lists)
    tracemalloc.start()
    try:
        assert scored(ranker, lists, held=2000).counts["events"] == 2000
        assert tracemalloc.get_traced_memory()[1] < 20e6  # 512 of its prefixes, written out, are 80 MB
    finally:
        tracemalloc.stop()


def test_lists_come_from_the_latest_events_in_fp32(device):
    model = make_learner(50, {"train.precision": "bf16"}, Runtime(device)).network.model
    lists = random_lists(700, 50, 1, 30)
    (found,) = Ranker(model, np.ones(50)).rank(Batch.whole(ragged(lists)), 5, "drop")
    assert found.scores.dtype == np.float32
    for row in range(0, 700, 50):
        state = reference.encode(model, torch.tensor([lists[row][-12:]], device=device))[0, -1]
        scores = (model.items.weight @ state).detach().cpu()
        scores[lists[row]] = -torch.inf  # also those before the window
        assert found.items[row].tolist() == scores.topk(5).indices.tolist()
        assert found.scores[row] == pytest.approx(scores.topk(5).values.numpy(), abs=1e-4)


def test_metrics_equal_a_hand_calculation():
    ranker = by_counts(list(range(100, 70, -1)))  # item i has rank i + 1
    scores = scored(ranker, [[9, 0], [0, 1, 2], [3, 6], [0, 20], [4, 4], [1, UNKNOWN]])
    assert (scores.counts["users"], scores.counts["events_of_unknown_items"]) == (6, 1)
    for scope, ranks in {"all": [1, 3, 7, 5], "unseen": [1, 1, 6, 20]}.items():
        for k in (5, 10, 20):
            hits = [rank for rank in ranks if rank <= k]
            expected = {
                f"hr@{k}": len(hits) / 6,
                f"recall@{k}": len(hits) / 6,
                f"precision@{k}": len(hits) / k / 6,
                f"ndcg@{k}": sum(1 / math.log2(rank + 1) for rank in hits) / 6,
                f"mrr@{k}": sum(1 / rank for rank in hits) / 6,
            }
            assert {name: scores.metrics[scope][name] for name in expected} == pytest.approx(expected)


def test_constant_scores_give_zero():
    metrics = scored(by_counts([7] * 60), [[0, target] for target in range(60)]).metrics
    assert {value for scope in metrics.values() for value in scope.values()} == {0}


def test_a_tie_counts_against_the_target():
    metrics = scored(by_counts([9, 5, 5, 5, 1]), [[4, 1]]).metrics
    assert metrics["all"]["mrr@5"] == 1 / 4


def test_a_short_catalogue_gives_short_lists_and_no_known_item_gives_popular_ones():
    (found,) = by_counts([1, 3, 2]).rank(Batch.whole(ragged([[1, 0], [UNKNOWN], []])), 10, "drop")
    assert found.items.tolist() == [[2, UNKNOWN, UNKNOWN], [1, 2, 0], [1, 2, 0]]


def test_several_held_out_events_are_averaged_per_user():
    ranker = by_counts(list(range(100, 70, -1)))
    scores = scored(ranker, [[9, 0, 1, 29, UNKNOWN], [1]], held=np.array([4, 1]))
    assert scores.counts == {
        "users": 2,
        "events": 5,
        "users_without_history": 1,
        "events_of_unknown_items": 1,
    }
    assert scores.metrics["all"]["mrr@5"] == pytest.approx(((1 + 1 / 2) / 4 + 1 / 2) / 2)
    assert scores.metrics["unseen"]["mrr@5"] == pytest.approx(((1 + 1) / 4 + 1 / 2) / 2)  # 0 is seen by then


def test_one_list_for_several_items_equals_a_hand_calculation():
    ranker = by_counts([50, 40, 40, *range(30, 3, -1)])
    metrics = scored(
        ranker, [[0, 1, 4, 4, 25, UNKNOWN], [0, 28, 29]], np.array([5, 2]), one_list=True
    ).metrics
    gain = [1 / math.log2(rank + 1) for rank in range(1, 6)]
    expected = {"hr@5": 1, "precision@5": 2 / 5, "recall@5": 2 / 4, "mrr@5": 1 / 2}  # 1 ties, so is second
    expected["ndcg@5"] = (gain[1] + gain[3]) / sum(gain[:4])
    assert {name: 2 * metrics["unseen"][name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize("recipe", ["sasrec", "s2pnm"])
def test_the_states_of_many_prefixes_equal_each_ones_alone(recipe, monkeypatch):
    monkeypatch.setattr("seqrec.ranking.states.CPU_EVENTS", 32)
    model = make_learner(30, recipe=recipe).network.model
    lists = [[3, *(UNKNOWN if item > 25 else item for item in items)] for items in random_lists(9, 30, 2, 30)]
    histories = ragged(lists)
    batch = Batch.runs(histories, 2, histories.lengths - 1)
    for state, user, length in zip(states_of(model, batch), batch.owners, batch.lengths, strict=True):
        prefix = ragged([[item for item in lists[user][:length] if item != UNKNOWN][-model.window :]])
        alone = model.encode(Batch.whole(replace(prefix, users=np.array([user]))))
        torch.testing.assert_close(state, alone[0], rtol=1e-4, atol=1e-5)
