"""Neither one user nor one wrong date moves everyone's lists."""

from dataclasses import replace
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
import torch
from torch.nn import functional as F

import seqrec
from seqrec.data.facts import Facts
from seqrec.models.counting.audience import audience
from seqrec.models.factor.span import DAY, Span
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from tests.helpers import QUICK, make_learner, one_batch, ragged, random_lists

COUNTING = ["popular", "recentpopular", "repeat", "transitions", "ownitems", "itemknn", "sessionknn", "ease"]


@pytest.fixture(scope="module")
def events(shop_log):
    return pyarrow.csv.read_csv(shop_log)


def with_rows(events, user, items, time):
    rows = [{"customer": user, "product": item, "time": time} for item in items]
    return pa.concat_tables([events, pa.Table.from_pylist(rows, events.schema)])


def fallback(run):
    stranger = pa.table({"customer": ["x"], "product": ["y"], "time": [datetime(2025, 1, 1)]})
    return run.recommend(log=stranger, user="x")["item_id"].to_pylist()


def test_the_audience_is_the_number_of_distinct_users():
    lists = random_lists(40, 9, 0, 12)
    expected = [sum(item in items for items in lists) for item in range(9)]
    assert audience(lambda: (ragged(lists[:7]), ragged(lists[7:])), 9).tolist() == expected


@pytest.mark.parametrize("model", ["best", *COUNTING])
def test_one_users_repeats_stay_out_of_the_other_lists(events, tmp_path, model):
    """The bot alternates with the best seller, so that its item also follows one in many histories."""
    log = with_rows(events, "bot", ["Espresso machine", "Obscure"] * 300, events["time"][-100].as_py())
    settings = QUICK | {"train.epochs": 8} if model == "best" else {}
    run = seqrec.run(log, tmp_path, model=model, settings=settings, split="leave-one-out", k=3, report=False)
    lists = run.recommend(k=3).to_pylist()
    offered = sum(row["item_id"] == "Obscure" and row["user_id"] != "bot" for row in lists)
    assert offered < 0.005 * 601
    assert "Obscure" not in fallback(run)


def test_repeats_share_their_weight_in_the_labels(device):
    lists = [[1, 2, 1, 1, 3, 1, 1], [1, 4, 4, 2]]
    changes = {"model.max_len": 12, "objectives.soft_labels": {"horizon": 2, "decay": 0.5, "repeats": 2}}
    learner = make_learner(6, changes, Runtime(device), "best")
    step = learner.view(one_batch(lists, learner), (0,), 1)
    losses = -F.log_softmax(step.model.score_sets(step.states, np.arange(6)[None]), 1)
    expected = 0
    places = step.share.events - step.share.histories.offsets[step.owners]
    for row, (owner, place) in enumerate(zip(step.owners, places, strict=True)):
        labels = list(zip(lists[owner][place:], [1, 0.5], strict=False))
        for item, weight in labels:
            worth = min(1, 2 / lists[owner].count(item))
            expected += worth * weight / sum(weight for _, weight in labels) * losses[row, item]
    torch.testing.assert_close(learner.objectives[0](step)["soft_labels"].total, expected)


@pytest.mark.parametrize("year", [1970, 2025, 2099])
def test_one_wrong_date_leaves_the_fallback_list(events, tmp_path, year):
    clean, dated = (
        seqrec.run(log, tmp_path / name, model="repeat", report=False)
        for name, log in {"a": events, "b": with_rows(events, "z", ["Bibs"], datetime(year, 9, 2))}.items()
    )
    assert fallback(dated) == fallback(clean)


@pytest.mark.parametrize("wrong", [-20_000, 30_000])
def test_one_wrong_date_leaves_the_calendar(wrong):
    clean = replace(ragged([[n // 100] for n in range(300)]), timestamps=np.arange(300) * DAY)
    stray = replace(ragged([[3]]), timestamps=np.array([wrong * DAY]))
    span = Span()
    span.measure(lambda: (clean, stray))
    assert span.array.tolist() == [0, 299 * DAY]
    model = load_config("recentpopular", {"model.half_life_days": 100}).model.build(
        Facts(np.array([100, 100, 100, 1]))
    )
    model.prime(lambda: (clean, stray))
    assert model.items.weight[:, 0].argsort().tolist() == [3, 0, 1, 2]


def test_the_cap_on_repeats_rises_to_what_is_usual_in_the_log():
    (labels,) = make_learner(6, {}, recipe="best").objectives
    worths = labels._worths(ragged([[1] * 8, [2]] * 100 + [[3] * 400]))
    assert (worths[:-400] == 1).all()
    assert worths[-400:].sum() == pytest.approx(8)
