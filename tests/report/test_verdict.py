import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import seqrec
from seqrec.report import budget, yardsticks
from seqrec.report.scores import outcomes_of
from seqrec.report.verdict import verdict_of
from tests.helpers import as_log, random_lists


def verdict(run):
    return verdict_of(run, outcomes_of(run))


@pytest.mark.parametrize("split", ["time", "user-fraction"])
def test_the_yardsticks_are_the_recipes_and_a_large_test_part_is_sampled(split, tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 1000)
    rng = np.random.default_rng(0)
    users, items = rng.integers(200, size=2400), (200 * rng.random(2400) ** 3).astype(int)
    items = np.where(rng.random(2400) < 0.3, 200 + users, items)  # each user has a favourite
    log = pa.table({"user": users, "item": items, "time": np.arange(2400)})
    dataset = seqrec.prepare(log, tmp_path / "data", split=split)
    with monkeypatch.context() as large:  # the runs score every item, and the yardsticks do not
        large.setattr("seqrec.ranking.counted.FEW_ITEMS", 0)
        rules, left_out = yardsticks.for_ranking(dataset, math.inf if split == "time" else 0)
    assert sorted(left_out) == ([] if split == "time" else sorted(yardsticks.IF_AFFORDED))
    for rule in rules:
        run = seqrec.train(dataset, tmp_path / rule.name, model=rule.name, report=False)
        for scope in ("all", "unseen"):
            ours, theirs = (found.per_user(scope, "ndcg@20") for found in (rule.outcomes, outcomes_of(run)))
            assert ours.any() and ours == pytest.approx(theirs), rule.name
    monkeypatch.setattr(yardsticks, "USERS", 30)
    monkeypatch.setattr(yardsticks, "LISTS", 10)
    assert verdict(run).users == 30


def test_a_model_that_loses_to_an_echo_is_told_so(tmp_path):
    clicks = [[*items, items[-1], items[-1]] for items in random_lists(80, 60, 3, 6)]
    run = seqrec.train(seqrec.prepare(as_log(clicks), tmp_path / "data"), tmp_path / "run", model="popular")
    found, page = verdict(run), (run.path / "report.html").read_text(encoding="utf-8")
    assert found.headline == "popular is worse than repeat, the strongest of 4 simple rules"
    assert (found.tone, found.contests[0].theirs.mean, found.discovery.ours.mean) == ("worse", 1, 0)
    assert "do not show that the model is worth more" in page
    assert ", ".join(found.left_out) in page and f"--model {found.left_out[0]}</code>" in page

    won = replace(found.contests[-1], result={"verdict": "better"})
    upset = replace(found, contests=[won, found.contests[0]])
    assert (upset.tone, upset.headline) == (
        "worse",
        f"popular beats {won.rival.name}, the strongest of 2 simple rules, but is worse than repeat",
    )


def test_the_strongest_is_picked_on_validation(tmp_path):
    """Validation repeats the last item, and the test part is one that everybody had."""
    clicks = [[99, *items, items[-1], 99] for items in random_lists(80, 60, 4, 6)]
    found = verdict(seqrec.run(as_log(clicks), tmp_path, model="repeat", report=False))
    assert found.headline == (
        "repeat is not clearly different from repeat, the strongest of 4 simple rules, "
        "and is worse than ownitems"
    )


def test_a_longer_job_affords_more_yardsticks_whatever_the_clock_said(shop):
    def left_out(epochs, seconds):
        metrics = {"epochs": [{"targets": 5000, "seconds": seconds}] * epochs, "refit": False}
        return set(yardsticks.for_ranking(shop, budget.allowance(metrics, shop))[1])

    assert left_out(1, 1e6) == set(yardsticks.IF_AFFORDED) > left_out(60, 0) > set()
