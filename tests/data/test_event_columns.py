"""Every declared column goes from a log to a batch, and a request gives the same values."""

import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec.data.epochs import Dealer, batches
from seqrec.data.histories import ASKED, EVENT_COLUMNS, Histories
from seqrec.data.shards import read_training
from seqrec.inference.requests import TypedEvents

EVENTS = [
    dict(zip(("item", "time", "rating", "basket", "type", "quantity"), values, strict=True))
    for values in [
        ("a", 1_700_000_001, 1, "x", "view", 2),
        ("b", 1_700_000_001, 2, "x", "Buy", 3),
        ("c", 1_700_000_003, 3, "y", "view", 4),
        ("d", 1_700_000_004, 4, "z", "buy", 5),
        ("e", 1_700_000_005, 5, "w", "buy", 6),
    ]
]


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    log = pa.Table.from_pylist([{"user": "u", **event} for event in EVENTS])
    options = {"event": "type", "target_events": "buy", "split": "leave-one-out"}
    return seqrec.prepare(log, tmp_path_factory.mktemp("columns") / "data", **options)


@pytest.fixture(scope="module")
def stored(dataset):
    return read_training(dataset.shards, held_out_too=True)


@pytest.mark.parametrize("name", EVENT_COLUMNS)
def test_a_batch_and_a_request_carry_the_logs_values(dataset, stored, name):
    assert EVENTS[0].keys() == ASKED.keys()
    typed = TypedEvents.parse({"events": EVENTS}).histories(stored.items.tolist(), dataset.manifest.filters)
    (windows,) = batches(Dealer(5, 0, 10, 1).deal(stored, np.random.default_rng(0)))
    read, asked = windows.inputs.histories, typed.head(np.array([4]))
    assert getattr(read, name).dtype == EVENT_COLUMNS[name].dtype
    if name == "types":  # no model reads them, but for what they say of the targets
        assert [dataset.manifest.event_types[kind] for kind in read.types] == ["view", "buy"] * 2
    elif name == "baskets":
        assert read.basket_starts.tolist() == asked.basket_starts.tolist() == [0, 0, 2, 3]
    else:
        assert getattr(read, name).tolist() == getattr(asked, name).tolist()


def test_joining_fills_the_columns_that_a_part_lacks(stored):
    bare = Histories(np.array([7, 8]), np.array([0, 2]), np.array([5]))
    joined = Histories.joined([bare, stored.head(np.array([2]))])
    assert (joined.lengths.tolist(), joined.users.tolist()) == ([2, 2], [5, 0])
    np.testing.assert_array_equal(joined.ratings, [np.nan, np.nan, 1, 2])
    assert joined.times.tolist() == [0, 0, *stored.times[:2]]
    assert joined.basket_starts.tolist() == [0, 1, 2, 2]
    assert joined.is_target.tolist() == [True, True, False, True]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"events": [{"item": 1}], "history": [1]}, "events or history, not both"),
        ({"events": ["a"]}, "list of objects that have an item"),
        ({"events": [{"item": 1, "when": 5}]}, "an event has no 'when'; its fields are item"),
        ({"events": [{"item": 1, "time": "2024-01-01"}, {"item": 2}]}, "times.1"),
    ],
)
def test_faulty_events_are_refused(given, message):
    with pytest.raises(seqrec.SeqrecError, match=message):
        TypedEvents.parse(given)


def test_a_requests_returns_are_no_events_and_its_ties_are_baskets_as_in_the_log():
    events = [{"item": 0, "time": 1e9, "quantity": count} for count in (1, -1, None, 0)]
    together, ordered = (
        TypedEvents.parse({"events": events}).histories([5, 6, 7, 8], rules)
        for rules in ({"ties": "together"}, {})
    )
    assert together.items.tolist() == [5, 7, 8]
    assert (together.basket_starts.tolist(), ordered.basket_starts.tolist()) == ([0, 0, 0], [0, 1, 2])


def test_a_requests_events_are_filtered_by_type_as_the_log_was():
    events = [{"item": 0, "type": kind, "basket": float("nan")} for kind in ("Buy", "view", "cart", "", None)]
    rules = {"keep_events": ["buy", "Cart"], "target_events": ["buy"]}
    found = TypedEvents.parse({"events": events}).histories([5, 6, 7, 8, 9], rules)
    assert (found.items.tolist(), found.targets.tolist()) == ([5, 7, 8, 9], [1, 0, 1, 1])
