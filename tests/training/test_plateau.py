"""Rankers that have learned popularity go on to learn more."""

import numpy as np
import pytest
import torch
from scipy import stats

import seqrec
from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.models.counting.popular import skew
from seqrec.recipes import load_config
from seqrec.training import loop
from seqrec.training.journal import Journal
from tests.helpers import DATA, QUICK, TINY, as_log, ragged

PATIENT = QUICK | {"train.epochs": 60, "train.patience": 2, "train.learning_rate": 0.02, "model.dropout": 0}
SKEWED = 1 + 3000 // np.arange(1, 301)
DRAWS = np.random.default_rng(0).choice(300, (200, 6), p=SKEWED / SKEWED.sum()).tolist()
"""Synthetic histories with nothing to learn but popularity."""


def waited(lists, out, changes):
    run = seqrec.run(
        as_log(lists), out, model="sasrec", settings=PATIENT | changes, refit=False, report=False
    )
    return len(run.metrics["epochs"]) - run.metrics["best_epoch"]


def test_patience_is_longer_only_at_the_level_of_popularity(tmp_path, monkeypatch, caplog):
    caplog.set_level("INFO", "seqrec")
    cycles = [[(user + 7 * t) % 30 for t in range(5 + user % 15)] for user in range(120)]
    assert waited(cycles, tmp_path / "learned", {}) == 2 and "train.plateau" not in caplog.text

    assert waited(DRAWS, tmp_path / "stalled", {}) == 8 and "train.plateau" in caplog.text
    assert waited(DRAWS, tmp_path / "off", {"train.plateau": 1}) == 2
    monkeypatch.setattr(loop, "PLATEAU_STEPS", 1)
    assert waited(DRAWS, tmp_path / "long", {}) == 2


def test_an_epoch_that_the_plateau_granted_is_finished_after_a_stop(tmp_path, monkeypatch):
    options = {"model": "sasrec", "settings": PATIENT, "refit": False, "report": False}
    metrics = seqrec.run(as_log(DRAWS), tmp_path / "whole", **options).metrics
    granted, save = metrics["best_epoch"] + 3, Journal.save

    def stop(journal, state, position):
        if len(position.epochs) + 1 == granted:
            save(journal, state, position)
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop, "SETTLE_STEPS", 1)
        patch.setattr(Journal, "save_if_due", stop)
        seqrec.run(as_log(DRAWS), tmp_path / "stopped", **options)
    monkeypatch.setattr(loop, "PLATEAU_STEPS", 1)
    assert len(seqrec.run(as_log(DRAWS), tmp_path / "stopped", **options).metrics["epochs"]) == granted


def test_skew_is_the_divergence_from_equal_counts():
    assert skew(SKEWED) == pytest.approx(stats.entropy(SKEWED, np.ones(len(SKEWED))))


@pytest.mark.parametrize("kind", ["transformer", "bidirectional", "bsarec"])
def test_only_skewed_counts_give_a_start_from_popularity(kind):
    config = load_config("sasrec", TINY | {"model.kind": kind}).model

    def slope(counts):
        torch.manual_seed(0)
        model = config.fresh(Facts(counts)).eval()
        scores = model.score_sets(model.encode(Batch.whole(ragged([[299, 5, 70]]))), np.arange(300)[None])
        return np.polyfit(np.log(counts), scores[0].detach(), 1)[0]

    assert slope(SKEWED) == pytest.approx(1, abs=0.05)
    assert slope(np.sqrt(SKEWED)) == pytest.approx(0, abs=0.05)


@pytest.mark.skipif(not DATA.is_dir(), reason="the public sets are not here")
@pytest.mark.slow
def test_sasrec_leaves_popularity_behind_on_movielens(tmp_path):
    log = DATA / "ratings/ml-latest-small/ratings.csv"
    dataset = seqrec.prepare(log, tmp_path / "data", split="leave-one-out", min_item_events=2)
    sasrec, popular = (
        seqrec.train(dataset, tmp_path / model, model=model, settings=settings, report=False)
        for model, settings in {"sasrec": {"train.epochs": 5}, "popular": {}}.items()
    )
    scores = [run.metrics["validation"]["unseen"]["ndcg@20"] for run in (sasrec, popular)]
    assert scores[0] > 1.5 * scores[1], scores
