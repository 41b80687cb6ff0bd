"""Training on real Ray workers gives what one process gives."""

import re
import shutil
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import seqrec
from seqrec.distributed.placement import Placement
from seqrec.evaluation.evaluator import evaluate_parts, score
from seqrec.report.scores import outcomes_of
from seqrec.runtime import Runtime
from seqrec.training.validation import Validation
from tests.helpers import CPU, QUICK, as_log, gradients, make_learner, one_batch, quick, random_lists

pytestmark = [pytest.mark.ray, pytest.mark.usefixtures("shared_ray")]


def measure(run, runtime):
    """Gradients of fixed global batches, one of which leaves a worker idle, and a run's metrics."""
    found = {}
    for recipe, changes in [
        ("ufrec", {}),
        ("ufrec", {"train.softmax": "sampled", "train.negatives": 16, "train.updates": "sparse"}),
        ("s2pnm", {"task": "rating"}),
        ("s2pnm+uf", {}),
        ("biasedmf", {"train.softmax": "sampled"}),
    ]:
        learner = make_learner(40, changes, runtime, recipe)
        for lists in (random_lists(31, 40, 1, 30), [[1, 2, 3, 4]], [[1, 2], [3, 4]]):
            learner.backward(one_batch(lists, learner), 1)
            found[f"{recipe} {changes} {len(lists)}"] = {
                name: g.numpy() for name, g in gradients(learner).items()
            }
    return found, evaluate_parts(run.bundle.ranker, run.dataset, runtime)


def test_two_workers_find_the_gradients_and_metrics_of_one(shop_run):
    from seqrec.distributed.launch import launch

    path = shop_run.path
    shared, metrics = launch(lambda runtime: measure(seqrec.load(path), runtime), Placement(workers=2), print)
    alone, expected = measure(shop_run, Runtime(CPU))
    torch.testing.assert_close(shared, alone, rtol=1e-4, atol=1e-5)
    assert metrics["users"] % 2 == 1
    assert metrics == expected


def test_three_workers_train_uneven_shards_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 150)
    dataset = seqrec.prepare(as_log([*random_lists(100, 40, 3, 20), list(range(40)) * 9]), tmp_path / "data")
    settings = QUICK | {"model.dropout": 0, "train.epochs": 6, "train.patience": 6, "train.batch_targets": 64}
    alone = seqrec.train(dataset, tmp_path / "alone", settings=settings).metrics
    run = seqrec.train(dataset, tmp_path / "ray", settings=settings, workers=3)
    shared = run.metrics
    assert (shared["runtime"], shared["workers"], shared["users"]) == ("ray", 3, 101)
    for ours, theirs in zip(shared["epochs"], alone["epochs"], strict=True):
        assert ours["targets"] == theirs["targets"] == dataset.manifest.split.training_targets
        assert ours["terms"] == pytest.approx(theirs["terms"], rel=1e-4)
    for part in ("validation", "test"):
        np.testing.assert_equal(outcomes_of(run, part).columns, score(run.bundle, dataset, part).columns)
    assert "101 test events of 101 users" in (run.path / "report.html").read_text(encoding="utf-8")


def test_a_staged_run_resumes_stops_early_and_refits_on_two_workers(rated_log, tmp_path, monkeypatch):
    settings = {"model.dropout": 0, "train.epochs": 60, "train.patience": 1, "train.learning_rate": 0.01}
    options = {"model": "s2pnm", "task": "rating", "settings": quick("s2pnm") | settings}
    alone = seqrec.run(rated_log, tmp_path / "alone", **options)
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Validation, "scores", Mock(side_effect=[{"rmse": 2}, KeyboardInterrupt]))
        seqrec.run(rated_log, tmp_path / "ray", **options)
    shared = seqrec.run(rated_log, tmp_path / "ray", workers=2, **options)
    assert (shared.metrics["workers"], shared.metrics["resumed_from_step"] > 0) == (2, True)
    assert len(shared.metrics["epochs"]) == len(alone.metrics["epochs"]) < 60
    assert shared.metrics["test"]["rolling"]["rmse"] == pytest.approx(
        alone.metrics["test"]["rolling"]["rmse"], rel=1e-3
    )
    served = (run.predict(rated_log[:50])["prediction"].to_numpy() for run in (shared, alone))
    assert next(served) == pytest.approx(next(served), abs=0.01)


def test_an_error_in_a_ray_data_task_reaches_the_user_as_one_line(shop, tmp_path):
    damaged = shutil.copytree(shop.path, tmp_path / "data")
    (damaged / "sequences/part-00000.parquet").write_bytes(b"junk")
    with pytest.raises(seqrec.SeqrecError, match="cannot read") as raised:
        seqrec.train(damaged, tmp_path / "run", settings=QUICK, workers=2)
    assert re.fullmatch("cannot read .*prepare the dataset again", str(raised.value))
    assert not (tmp_path / "run").exists()
