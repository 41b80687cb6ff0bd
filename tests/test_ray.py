"""Training on real Ray workers gives what one process gives."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import seqrec
from seqrec.data import prepare
from seqrec.distributed.placement import Placement
from seqrec.evaluation.evaluator import evaluate_parts
from seqrec.runtime import Runtime
from tests.helpers import CPU, QUICK, as_log, gradients, make_learner, one_batch, random_lists

pytestmark = pytest.mark.ray


def measure(run, runtime):
    """Gradients of fixed global batches, one of which leaves a worker idle, and a run's metrics."""
    found = {}
    for softmax in ("full", "sampled"):
        learner = make_learner(40, {"train.softmax": softmax, "train.negatives": 16}, runtime)
        for lists in (random_lists(31, 40, 1, 30), [[1, 2, 3, 4]], [[1, 2], [3, 4]]):
            learner.backward(one_batch(lists), 1)
            found[f"{softmax} {len(lists)}"] = gradients(learner)
    return found, evaluate_parts(run.bundle.ranker, run.dataset, runtime)


def test_two_workers_find_the_gradients_and_metrics_of_one(shop_run, monkeypatch):
    from seqrec.distributed.launch import launch

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))
    path = shop_run.path
    shared, metrics = launch(lambda runtime: measure(seqrec.load(path), runtime), Placement(workers=2), print)
    alone, expected = measure(shop_run, Runtime(CPU))
    torch.testing.assert_close(shared, alone, rtol=1e-4, atol=1e-5)
    assert metrics["users"] % 2 == 1
    assert metrics == expected


def test_three_workers_train_uneven_shards_as_one_process_does(tmp_path, monkeypatch):
    monkeypatch.setattr(prepare, "SHARD_EVENTS", 150)
    dataset = seqrec.prepare(as_log([*random_lists(100, 40, 3, 20), list(range(40)) * 9]), tmp_path / "data")
    settings = QUICK | {"model.dropout": 0, "train.epochs": 6, "train.batch_targets": 64}
    alone = seqrec.train(dataset, tmp_path / "alone", settings=settings).metrics

    options = [f"--set={key}={value}" for key, value in settings.items()]
    command = [sys.executable, "-m", "seqrec", "train", dataset.path, "--out=ray", "--workers=3", *options]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    assert "epoch   6" in done.stderr
    shared = json.loads((tmp_path / "ray/metrics.json").read_text())
    assert (shared["runtime"], shared["workers"], shared["users"]) == ("ray", 3, 101)
    for ours, theirs in zip(shared["epochs"], alone["epochs"], strict=True):
        assert ours["targets"] == theirs["targets"] == dataset.manifest["split"]["training_targets"]
        assert ours["terms"] == pytest.approx(theirs["terms"], rel=1e-4)


def test_a_workers_error_reaches_the_user_as_a_message(shop, tmp_path):
    with pytest.raises(seqrec.SeqrecError, match="loss is not finite"):
        seqrec.train(shop, tmp_path / "run", settings=QUICK | {"train.learning_rate": 1e30}, workers=2)
    assert not list(tmp_path.iterdir())
