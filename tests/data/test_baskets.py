"""Training predicts each target once, from earlier baskets alone."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from seqrec.data.epochs import Dealer, PrefixDealer, batches
from seqrec.data.histories import Histories, offsets_of


def shoppers(seed, users=6, share=0.6, largest=9):
    """An item is its event's place in the flat arrays."""
    rng = np.random.default_rng(seed)
    orders = [rng.integers(1, largest + 1, rng.integers(1, 8)) for _ in range(users)]
    baskets = np.concatenate([np.repeat(np.arange(len(sizes)), sizes) for sizes in orders]).astype(np.int32)
    offsets, targets = offsets_of([sizes.sum() for sizes in orders]), rng.random(len(baskets)) < share
    times = 10**15 + 10**9 * baskets.astype(np.int64)
    items = np.arange(len(baskets), dtype=np.int32)
    return Histories(items, offsets, np.arange(users), None, times, baskets, targets=targets.astype(np.int8))


def earlier(histories, event):
    same = histories.owners == histories.owners[event]
    return np.flatnonzero(same & (histories.baskets < histories.baskets[event])).tolist()


@given(st.integers(0, 999), st.sampled_from([Dealer, PrefixDealer]), st.integers(2, 12), st.integers(0, 1))
def test_each_target_is_trained_once_on_the_end_of_its_earlier_baskets(seed, kind, window, first_target):
    histories, trained = shoppers(seed), []
    dealer = kind(window, window // 3, 8, 2, first_target)
    for batch in batches(dealer.deal(histories, np.random.default_rng(seed))):
        prefixes = batch.inputs.prefixes()
        assert batch.inputs.histories.lengths.max() <= window
        for event, read in zip(batch.events, np.split(prefixes.items, prefixes.offsets[1:-1]), strict=True):
            before = earlier(histories, event)
            assert len(read) >= min(len(before), window // 3 + 1)
            assert read.tolist() == before[len(before) - len(read) :]
            trained.append(event)
    targets = np.flatnonzero(histories.targets)
    assert sorted(trained) == [event for event in targets if len(earlier(histories, event)) >= first_target]


@given(st.integers(0, 999))
def test_the_labels_after_a_target_are_one_from_each_later_basket_of_targets(seed):
    histories = shoppers(seed)
    for batch in batches(Dealer(50, 0, 20, 2).deal(histories, np.random.default_rng(0))):
        for event, labels, present in zip(batch.events, *batch.upcoming(3), strict=True):
            own = (histories.owners == histories.owners[event]) & histories.is_target
            later = np.unique(histories.baskets[own & (histories.baskets >= histories.baskets[event])])
            assert labels[0] == event and own[labels].all()
            assert histories.baskets[labels[present]].tolist() == later[:3].tolist()


def test_later_labels_do_not_favour_a_place_in_the_basket():
    baskets = np.repeat(np.arange(2000, dtype=np.int32), 4)
    histories = Histories(np.arange(8000) % 4, np.array([0, 8000]), np.array([0]), baskets=baskets)
    (batch,) = batches(Dealer(8000, 0, 8000, 1).deal(histories, np.random.default_rng(0)))
    assert np.bincount(batch.following(2)[0][:, 1]) == pytest.approx([2000] * 4, rel=0.1)


def test_ratings_are_trained_one_by_one():
    histories = shoppers(0)
    dealt = batches(Dealer(99, 0, 8, 2, 0, one_by_one=True).deal(histories, np.random.default_rng(0)))
    assert sorted(np.concatenate([batch.events for batch in dealt])) == histories.items.tolist()
