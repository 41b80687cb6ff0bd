"""The counting models against plain references, on baskets of views and purchases."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from seqrec import SeqrecError
from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.counting import pairs, profiles, transitions
from seqrec.models.counting.audience import audience
from seqrec.models.counting.sparse import heaviest
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.search import Search
from seqrec.ranking.states import states_of
from seqrec.recipes import load_config
from tests.helpers import ragged

ITEMS = 14


def shoppers(seed, count=25, bought=0.6):
    """Each is a list of baskets, and a basket a list of (item, whether it is a target)."""
    rng = np.random.default_rng(seed)
    return [
        [
            [(int(rng.integers(ITEMS)), rng.random() < bought) for _ in range(rng.integers(1, 4))]
            for _ in range(rng.integers(1, 6))
        ]
        for _ in range(count)
    ]


def histories_of(users):
    rows = [(n, *event) for user in users for n, basket in enumerate(user) for event in basket]
    baskets, _, targets = map(np.array, zip(*rows, strict=True))
    plain = ragged([[item for basket in user for item, _ in basket] for user in users])
    return replace(plain, baskets=baskets.astype(np.int32), targets=targets.astype(np.int8))


def fitted(recipe, users, **settings):
    def training():
        return iter([histories_of(users[:7]), histories_of(users[7:])])

    facts = Facts(np.ones(ITEMS, int), item_users=audience(training, ITEMS))
    model = load_config(recipe, {"model": settings}).model.build(facts)
    model.prime(training)
    return model


def check(model, reference, users=None):
    """For the prefix after every basket of some other users, less each item's own score."""
    users = users or shoppers(99, 6)
    ends = [(n, user[:end]) for n, user in enumerate(users) for end in range(1, len(user) + 1)]
    owners, lengths = np.array([(n, sum(map(len, prefix))) for n, prefix in ends]).T
    states = states_of(model, Batch(histories_of(users), owners, lengths))
    found = model.score_sets(states, np.arange(ITEMS)[None]) - model.items.weight.T
    expected = np.array([reference(prefix) for _, prefix in ends])
    assert expected.any()
    np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-5)


def marks(basket, only_targets=False):
    return np.isin(range(ITEMS), [item for item, target in basket if target or not only_targets]) * 1.0


def matrix(users, only_targets=False):
    return np.array([np.max([marks(basket, only_targets) for basket in user], 0) for user in users])


def profile(user, decay):
    return np.max([decay**age * marks(basket) for age, basket in enumerate(reversed(user))], 0)


def worth(users):
    met, wanted = matrix(users).sum(0), matrix(users, True).sum(0)
    return (wanted * met.sum() / wanted.sum() + pairs.PRIOR_USERS) / (met + pairs.PRIOR_USERS)


def largest(values, count):
    kept = np.argsort(-values.round(6), kind="stable")[:count]
    return np.where(np.isin(range(len(values)), kept), values, 0)


@pytest.fixture(params=[0, 10**9], ids=["sparse", "dense"])
def both_products(request, monkeypatch):
    monkeypatch.setattr(pairs, "DENSE_SPEED", request.param)
    monkeypatch.setattr(pairs, "CELLS_AT_ONCE", 40)
    monkeypatch.setattr(profiles, "ROWS_AT_ONCE", 5)


@given(st.integers(0, 999), st.integers(1, 12), st.booleans())
def test_the_heaviest_entries_equal_a_sort(seed, count, dense):
    values = np.random.default_rng(seed).integers(4, size=(5, 11)).astype(np.float32)
    found = heaviest(values if dense else csr_array(values), count)
    assert found.toarray().tolist() == [largest(row, count).tolist() for row in values]


def test_popularity_counts_the_users_for_whom_an_item_was_a_target():
    users = shoppers(0)
    assert fitted("popular", users).items.weight[:, 0].tolist() == matrix(users, True).sum(0).tolist()


@pytest.mark.parametrize("history", [3, 200])
def test_own_items_add_up_over_baskets(history):
    def reference(user):
        views = [[(item, True) for item, target in basket if not target] for basket in user]
        scores = sum(
            0.7**age * (marks(basket, True) + 0.25 * marks(viewed))
            for age, (basket, viewed) in enumerate(zip(user[::-1], views[::-1], strict=True))
        )
        return 2 * largest(scores, history)

    check(fitted("ownitems", shoppers(0), decay=0.7, others=0.25, popularity=0.5, history=history), reference)


def test_own_items_are_filled_up_by_the_items_most_popular_of_late():
    log = replace(ragged([[0], [0], [0], [1], [1], [2]]), timestamps=np.array([1, 2, 3, 8, 9, 5]))
    for histories, expected in ((log, [3, 1, 2, 0]), (replace(log, timestamps=None), [3, 0, 1, 2])):
        model = load_config("ownitems", {}).model.build(Facts(np.array([3, 2, 1, 0])))
        model.prime(lambda histories=histories: iter([histories]))
        (found,) = Ranker(model, np.ones(4)).rank(Batch.whole(ragged([[3]])), 4, "keep")
        assert found.items[0].tolist() == expected


def test_repeat_offers_the_last_baskets_of_targets():
    def reference(user):
        orders = [marks(basket, True) for basket in reversed(user) if marks(basket, True).any()]
        return np.max([np.zeros(ITEMS)] + [(2 - age) * order for age, order in enumerate(orders[:2])], 0)

    check(fitted("repeat", shoppers(0), recent=2), reference)


def test_transitions_lead_from_one_basket_to_the_targets_of_later_ones():
    users, shares = shoppers(1), np.zeros((ITEMS, ITEMS))
    for user in users:
        own = np.zeros_like(shares)
        for n, basket in enumerate(user):
            for gap, later in enumerate(user[n + 1 : n + 3], 1):
                own = np.maximum(own, np.outer(marks(basket), marks(later, True)) / gap)
        shares += own
    shares /= shares.sum(1, keepdims=True) + 3
    model = fitted("transitions", users, recent=2, decay=0.5, reach=2, shrink=3)
    check(
        model, lambda user: sum(0.5**age * marks(basket) @ shares for age, basket in enumerate(user[:-3:-1]))
    )


def test_transitions_stop_reading_users_at_their_limit():
    users = [[[(n, True)], [(n + 1, True)]] for n in range(12)]
    assert [len(fitted("transitions", users, pairs=most).shares.array) for most in (7, 8)] == [7, 12]


def test_a_huge_basket_gives_only_a_few_successors(monkeypatch):
    monkeypatch.setattr(transitions, "BASKET_ITEMS", 3)
    everything = [(item, True) for item in range(ITEMS)]
    assert len(fitted("transitions", [[everything, everything]] * 8).shares.array) == 3 * ITEMS


@pytest.mark.parametrize("neighbours", [3, 100])
def test_item_neighbours_equal_a_dense_cosine(neighbours, both_products):
    users = shoppers(2)
    had = matrix(users)
    similar = had.T @ had * worth(users) / (np.sqrt(np.outer(had.sum(0), had.sum(0))) + 2)
    similar = np.array([largest(row, neighbours) for row in similar])
    model = fitted("itemknn", users, decay=0.6, shrink=2, neighbours=neighbours)
    check(model, lambda user: profile(user, 0.6) @ similar)


@pytest.mark.parametrize("items", [9, 100])
def test_ease_equals_a_ridge_regression_for_each_item(items, both_products, monkeypatch):
    monkeypatch.setattr("seqrec.models.counting.ease.BLOCK", 4)
    users, weights = shoppers(3), np.zeros((ITEMS, ITEMS))
    had = matrix(users)
    head = np.flatnonzero(largest(had.sum(0), items))
    for item in head:
        others = had[:, head[head != item]]
        ridge = others.T @ others + 5 * np.eye(len(head) - 1)
        weights[head[head != item], item] = np.linalg.solve(ridge, others.T @ had[:, item])
    model = fitted("ease", users, decay=0.6, penalty=5, items=items)
    check(model, lambda user: profile(user, 0.6) @ weights * worth(users))
    states, tile = states_of(model, Batch.whole(histories_of(users))), torch.empty(5, len(users))
    model.score(states, slice(4, 9), tile)
    torch.testing.assert_close(tile.T, model.score_sets(states, np.arange(4, 9)[None]))


def test_ease_refuses_a_penalty_that_rounding_swallows():
    with pytest.raises(SeqrecError, match=r"model\.penalty is too small"):
        fitted("ease", [[[(0, True), (1, True)]]] * 9, penalty=1e-12)


@pytest.mark.parametrize(("neighbours", "sample"), [(4, 100), (100, 3)])
def test_session_neighbours_equal_a_plain_search(neighbours, sample):
    users = shoppers(4)
    had = matrix(users)
    indexed = had * (had.cumsum(0) <= sample)  # without times, the first users count as the latest

    def reference(user):
        similar = largest(indexed @ profile(user, 0.6) / np.sqrt(had.sum(1)), neighbours)
        return (similar / similar.max()) ** 2 @ had * worth(users) / had.sum(0) ** 0.3

    settings = {"decay": 0.6, "neighbours": neighbours, "sample": sample, "sharpness": 2, "rarity": 0.3}
    check(fitted("sessionknn", users, **settings), reference)


def test_an_item_knows_its_latest_sessions():
    sessions = replace(ragged([[0, 1], [0, 2], [0, 3]]), timestamps=np.array([1, 2, 8, 9, 4, 5]))
    model = load_config("sessionknn", {"model.sample": 1}).model.build(Facts(np.ones(4)))
    model.prime(lambda: iter([sessions]))
    assert sorted(model.bonuses(states_of(model, Batch.whole(ragged([[0]])))).indices) == [0, 2]


def test_one_user_gives_only_their_latest_items_and_a_large_log_is_sampled():
    config = load_config("itemknn", {"model.history": 2, "model.pairs": 4}).model
    parts = [ragged([[0, 1, 2, 3, 1, 1], [], [4]]), ragged([[5, 6]]), ragged([[7]])]
    found = pairs.Pairs.of(lambda: iter(parts), 8, config)
    assert [np.flatnonzero(row).tolist() for row in found.had.toarray()] == [[1, 3], [4], [5, 6]]


def test_a_stored_matrix_with_a_stray_index_is_refused():
    model = fitted("itemknn", shoppers(0))
    state = {name: tensor.clone() for name, tensor in model.state_dict().items()}
    state["similar.columns._extra_state"][0] = 10**6
    with pytest.raises(ValueError, match="indices"):
        model.load_state_dict(state)


@pytest.mark.parametrize("recipe", ["ownitems", "itemknn", "sessionknn"])
@pytest.mark.parametrize("share", [0.1, 0.6, 1])
def test_filtered_lists_from_the_bonuses_alone_equal_those_from_all_scores(recipe, share, monkeypatch):
    model, batch = fitted(recipe, shoppers(5)), Batch.whole(histories_of(shoppers(6)))
    search, found = Search(model, np.random.default_rng(0).random(ITEMS) < share), []
    for few_items in (0, ITEMS):
        monkeypatch.setattr("seqrec.ranking.counted.FEW_ITEMS", few_items)
        lists = Ranker(model, np.ones(ITEMS)).rank(batch, 3, "keep", "drop", search=search)
        assert all(search.allowed[way.items[way.items >= 0]].all() for way in lists)
        found.append([way.scores.tolist() for way in lists])
    assert found[0] == found[1]
