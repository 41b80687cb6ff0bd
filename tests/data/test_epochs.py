from collections import Counter
from pathlib import Path

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from seqrec.data.epochs import Dealer, PrefixDealer, batches, pools
from tests.helpers import ragged


def numbered(lengths):
    """Histories whose items say whose they are and where: 1000 × user + position."""
    return ragged([[1000 * user + t for t in range(length)] for user, length in enumerate(lengths)])


@given(
    lengths=st.lists(st.integers(0, 40), min_size=1, max_size=25),
    window=st.integers(1, 12),
    context=st.floats(0, 0.99),
    targets=st.integers(1, 60),
    world=st.integers(1, 4),
    horizon=st.integers(1, 4),
    kind=st.sampled_from([Dealer, PrefixDealer]),
    first=st.integers(0, 1),
)
def test_each_target_is_trained_once_with_its_context(
    lengths, window, context, targets, world, horizon, kind, first
):
    kept = int(context * window)
    trained, futures = Counter(), []
    for batch in batches(
        kind(window, kept, targets, 3, first).deal(numbered(lengths), np.random.default_rng(0))
    ):
        items = batch.histories.items
        futures += items[batch.ahead(horizon).events].tolist()
        for rank in range(world):
            share, rows = batch.share(rank, world)
            following = items[share.ahead(1).events[:, 0]].tolist()
            assert following == items[batch.ahead(1).events[rows, 0]].tolist()
            trained.update(following)
            read = share.inputs.prefixes()
            for target, user, start, length in zip(
                following, read.users, read.starts, read.lengths, strict=True
            ):
                assert read.items[start : start + length].tolist() == list(range(target - length, target))
                assert user == target // 1000
                assert length == target % 1000 <= window or kept < length <= window < target % 1000

    events = [
        (1000 * user + t, length - t) for user, length in enumerate(lengths) for t in range(first, length)
    ]
    assert trained == Counter(item for item, _ in events)
    assert sorted(futures) == [list(range(item, item + horizon)) for item, left in events if left >= horizon]


def test_a_batch_has_enough_targets_and_enough_users():
    for length, least_targets, most_targets in [(4, 100, 160), (400, 400, 1300)]:
        dealt = Dealer(50, 0, 100, 8).deal(numbered([length] * 200), np.random.default_rng(0))
        *full, _ = batches(dealt)
        assert len(full) > 2
        for batch in full:
            assert least_targets - 8 <= batch.sizes.sum() <= most_targets
            assert len(set(batch.owners)) >= 8


def test_one_long_history_is_not_one_batch():
    dealt = Dealer(10, 0, 20, 4).deal(numbered([999]), np.random.default_rng(0))
    assert max(batch.sizes.sum() for batch in batches(dealt)) <= 120


def test_pools_hold_each_shard_once_in_an_order_set_by_seed_and_epoch():
    shards = [Path(str(number)) for number in range(21)]
    first = pools(shards, 0, 1)
    assert sorted(shard for pool in first for shard in pool.shards) == sorted(shards)
    assert {len(pool.shards) for pool in first} == {3, 4}
    assert first == pools(shards, 0, 1)
    assert first[0].shards != pools(shards, 0, 2)[0].shards
    assert first[0].shards != pools(shards, 1, 1)[0].shards
