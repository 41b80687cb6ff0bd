"""Training that breaks, even in its very last step, loses nothing that was sound."""

import pytest
import torch

import seqrec
from seqrec.errors import Diverged
from seqrec.training import loop
from tests.helpers import QUICK, quick

OPTIONS = {"model": "sasrec", "settings": QUICK | {"train.epochs": 4}, "split": "leave-one-out"}
OPTIONS["settings"] |= {"model.dropout": 0, "train.learning_rate": 0.03}


def breaking(monkeypatch, refit, epoch, damage):
    """After that epoch's last loss is known, as its last update would."""
    train_epoch, begun = loop.train_epoch, []

    def broken(learner, batches, position, *rest):
        record = train_epoch(learner, batches, position, *rest)
        begun.extend([] if position.epochs else [learner])
        if (len(begun) - 1, len(position.epochs) + 1) == (refit, epoch):
            with torch.no_grad():
                damage(learner.average.model.items.weight)
        return record

    monkeypatch.setattr(loop, "train_epoch", broken)


def not_finite(weight):
    weight.fill_(torch.nan)


@pytest.mark.parametrize("task", ["ranking", "rating"])
def test_a_broken_last_step_leaves_the_best_epoch(shop_log, rated_log, tmp_path, monkeypatch, task):
    log, model = (shop_log, "sasrec") if task == "ranking" else (rated_log, "biasedmf")
    options = {"model": model, "task": task, "refit": False, "report": False}
    sound = seqrec.run(log, tmp_path / "sound", settings=quick(model), **options)
    breaking(monkeypatch, False, 3, not_finite)
    run = seqrec.run(log, tmp_path / "run", settings=quick(model) | {"train.epochs": 9}, **options)
    assert (len(run.metrics["epochs"]), run.metrics["test"]) == (2, sound.metrics["test"])


@pytest.mark.parametrize("damage", [not_finite, torch.Tensor.neg_])
def test_a_broken_refit_is_not_served(shop_log, tmp_path, monkeypatch, damage):
    breaking(monkeypatch, True, 4, damage)
    run = seqrec.run(shop_log, tmp_path / "run", **OPTIONS, report=False)
    assert (run.metrics["best_epoch"], run.metrics["refit"]) == (4, False)
    assert ("not finite" if damage is not_finite else "NDCG@10") in run.metrics["refit_fault"]
    assert seqrec.evaluate(run)["test"] == run.metrics["test"]
    assert len(run.recommend(["Tent"], k=3)) == 3
    assert seqrec.run(shop_log, tmp_path / "run", **OPTIONS, report=False).metrics == run.metrics


def test_a_broken_first_epoch_is_an_error(shop_log, tmp_path, monkeypatch):
    breaking(monkeypatch, False, 1, not_finite)
    with pytest.raises(Diverged, match="learning_rate"):
        seqrec.run(shop_log, tmp_path / "run", **OPTIONS)
    assert not (tmp_path / "run").exists()
