import numpy as np
import pyarrow as pa
import pytest
import torch

import seqrec
from seqrec import SeqrecError
from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.counting.repeat import RepeatConfig
from seqrec.models.counting.transitions import TransitionsConfig
from seqrec.ranking.ranker import Ranker
from tests.helpers import as_log, ragged, random_lists


def top(model, counts, lists, k):
    (found,) = Ranker(model, counts).rank(Batch.whole(ragged(lists)), k, "keep")
    return found


def test_repeat_offers_the_latest_items_once_and_then_the_popular_ones():
    counts = np.ones(70_000, np.int64)  # more than one tile, and than one digit of a state
    counts[[9, 5, 8]] = 4, 3, 2
    model = RepeatConfig(recent=4).build(Facts(counts))
    found = top(model, counts, [[7, 1, 69_999, 5, 1], [2]], 4)
    assert found.items.tolist() == [[1, 5, 69_999, 9], [2, 9, 5, 8]]


@pytest.mark.parametrize("neighbours", [2, 100])
def test_transitions_equal_plain_counts(neighbours):
    lists, shares = random_lists(30, 12, 1, 8), np.zeros((12, 12))
    counts = np.arange(1, 13)
    for items in lists:
        own = np.zeros_like(shares)
        for t, item in enumerate(items):
            for gap, later in enumerate(items[t + 1 : t + 3], 1):
                own[item, later] = max(own[item, later], 1 / gap)
        shares += own
    shares /= shares.sum(1, keepdims=True) + 3
    for row in shares:
        row[np.lexsort((counts, row))[:-neighbours]] = 0
    config = TransitionsConfig(recent=2, decay=0.5, reach=2, shrink=3, neighbours=neighbours)
    model = config.build(Facts(counts))
    model.prime(lambda: (ragged(lists[:9]), ragged(lists[9:])))
    found = top(model, counts, [[0, 3, 4]], 12)
    expected = shares[4] + 0.5 * shares[3] + 1e-6 * counts / 12
    torch.testing.assert_close(found.scores[0], expected[found.items[0]].astype(np.float32))


def test_recent_popularity_halves_with_age_and_serves_new_users(tmp_path):
    days = {"old": [0] * 12, "new": [30] * 4, "held out": [40, 50] * 2}
    rows = [
        {
            "user": f"u{n % 4 // (1 + (item == 'held out'))}",
            "item": item,
            "time": 1_600_000_000 + 86_400 * day,
        }
        for item in days
        for n, day in enumerate(days[item])
    ]
    dataset = seqrec.prepare(pa.Table.from_pylist(rows), tmp_path / "data", split="time")
    run = seqrec.train(
        dataset, tmp_path / "run", model="recentpopular", settings={"model.half_life_days": 10}
    )
    stranger = pa.table({"user": ["x"], "item": ["y"], "time": [1_700_000_000]})
    for lists in (run.recommend(["old"], seen="keep"), run.recommend(log=stranger, user="x")):
        assert lists["item_id"].to_pylist() == ["new", "old"]
        assert np.exp(lists["score"].to_numpy()) == pytest.approx([4, 4 / 8])  # of the same four users


def test_a_model_of_the_calendar_refuses_a_log_without_times(tmp_path):
    with pytest.raises(SeqrecError, match="needs the time of each event"):
        seqrec.run(as_log(random_lists(9, 9, 5, 5)), tmp_path / "run", model="recentpopular")
