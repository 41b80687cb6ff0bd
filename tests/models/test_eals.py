import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.factor.eals import EALSConfig
from tests.helpers import ragged, random_lists

ITEMS = 7


def start(lists, spare_users=0, **changes):
    """The model; and the dense targets and weights of its loss."""
    torch.manual_seed(0)
    config, wanted = EALSConfig(**changes), np.zeros((len(lists), ITEMS))
    for user, items in enumerate(lists):
        wanted[user, items] = 1
    popularity = wanted.sum(0) ** config.alpha
    weights = np.where(wanted, 1, config.missing * popularity / popularity.sum())
    return config.build(Facts(wanted.sum(0), len(lists) + spare_users)), wanted, weights


def shards(lists):
    return lambda: (ragged(lists).take(part) for part in (slice(2), slice(2, None)))


def factors(model):
    return model.users.weight.double().numpy(), model.items.weight.double().numpy()


def loss(p, q, wanted, weights, penalty):
    return (weights * (wanted - p @ q.T) ** 2).sum() + penalty * ((p**2).sum() + (q**2).sum())


def ridge(other, wanted, weights, penalty):
    """The exact minimum over one side's factors."""
    eye = penalty * np.eye(other.shape[1])
    rows = zip(wanted, weights, strict=True)
    return np.array([np.linalg.solve((other.T * w) @ other + eye, other.T @ (w * r)) for r, w in rows])


@settings(max_examples=25)
@given(
    st.lists(st.lists(st.integers(0, ITEMS - 1), min_size=1, max_size=9), min_size=1, max_size=8),
    st.sampled_from([0.1, 3, 256]),  # the last weighs missing pairs above observed ones
    st.sampled_from([0.001, 0.3]),
)
def test_the_loss_never_rises(lists, missing, penalty):
    model, *problem = start(lists, dim=3, missing=missing, penalty=penalty)
    losses = [loss(*factors(model), *problem, penalty)]
    losses += [loss(*factors(model), *problem, penalty) for _ in model.sweeps(shards(lists))]
    assert (np.diff(losses) <= 1e-6 * np.array(losses[1:])).all()  # the tables are fp32
    assert losses[-1] < losses[0]


def test_it_ends_where_dense_alternating_least_squares_does():
    lists = random_lists(9, ITEMS, 1, 5)
    model, wanted, weights = start(lists, dim=2, missing=2, penalty=0.2, sweeps=500)
    q = factors(model)[1]
    for _ in range(500):
        p = ridge(q, wanted, weights, 0.2)
        q = ridge(p, wanted.T, weights.T, 0.2)
    model.prime(shards(lists))
    ours_p, ours_q = factors(model)
    np.testing.assert_allclose(ours_p @ ours_q.T, p @ q.T, atol=1e-5)
    assert (p @ q.T).max() > 0.5


def test_a_new_user_is_folded_in():
    lists = random_lists(9, ITEMS, 1, 5)
    model, wanted, weights = start(lists, spare_users=1, dim=3, missing=2, penalty=0.2)
    model.prime(shards(lists))
    p, q = factors(model)
    states = model.encode(Batch.whole(ragged([*lists, [1, 4, 1]]))).numpy()
    missing = weights[wanted.argmin(0), np.arange(ITEMS)]
    new = ridge(q, [np.isin(np.arange(ITEMS), [1, 4]) / missing], [missing], 0.2)
    assert states == pytest.approx(np.vstack([p[:-1], new]), abs=1e-5)
