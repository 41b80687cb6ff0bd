"""Whatever stops a run, repeating it ends in the unbroken run's weights."""

import json
import random
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from unittest.mock import Mock

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import seqrec
from seqrec.training import averaging, job
from seqrec.training.learner import Learner
from tests.helpers import QUICK, quick
from tests.servers import Command, set_options

SMALL_STEPS = {"train.batch_targets": 64, "train.batch_users": 2}
SETTINGS = QUICK | SMALL_STEPS | {"train.epochs": 3}


def result(run):
    return [epoch["loss"] for epoch in run.metrics["epochs"]], (
        run.path / "model/weights.safetensors"
    ).read_bytes()


@pytest.fixture(scope="module")
def unbroken(shop, tmp_path_factory):
    return seqrec.train(shop, tmp_path_factory.mktemp("unbroken"), settings=SETTINGS)


@contextmanager
def stopped_at(stop):
    """Interrupts the block's step of that number. Yields the steps that were taken."""
    step, taken = Learner.step, []

    def counted(*arguments):
        if len(taken) == stop:
            raise KeyboardInterrupt
        taken.append(arguments[2])
        return step(*arguments)

    with pytest.MonkeyPatch.context() as patched:
        patched.setattr(Learner, "step", counted)
        if stop is None:
            yield taken
        else:
            with pytest.raises(KeyboardInterrupt):
                yield taken


@pytest.mark.parametrize(
    ("recipe", "changes"),
    [
        ("ufrec", {"train.softmax": "sampled", "train.negatives": 32, "train.updates": "sparse"}),
        ("s2pnm", {"pretrain.train.epochs": 1}),
    ],
)
def test_a_run_resumes_within_an_epoch(recipe, changes, shop, tmp_path, monkeypatch):
    monkeypatch.setattr(
        averaging, "WEIGHTS_PER_STEP", 1500
    )  # so that a checkpoint falls between two averagings
    options = {"model": recipe, "settings": quick(recipe) | SMALL_STEPS | changes}
    with stopped_at(None) as all_steps:
        whole = seqrec.train(shop, tmp_path / "whole", **options)
    stop = len(all_steps) - 20
    with stopped_at(stop):
        seqrec.train(shop, tmp_path / "run", checkpoint_seconds=0, **options)
    assert len(list(tmp_path.glob(f"run/checkpoints/stage-{1 + (recipe == 's2pnm')}-*"))) == 2
    with stopped_at(None) as rest:
        resumed = seqrec.train(shop, tmp_path / "run", **options)
    assert 20 <= len(rest) < 20 + 16
    assert resumed.metrics["resumed_from_step"] == len(all_steps) - len(rest)
    assert result(resumed) == result(whole)


@pytest.mark.parametrize("damaged", [1, 2])
@pytest.mark.parametrize(
    "damage",
    [lambda data: data[: len(data) // 2], lambda data: b"", lambda data: data[:-9000] + bytes(9000)],
    ids=["truncated", "empty", "zeroed"],
)
def test_a_damaged_checkpoint_is_skipped(damage, damaged, shop, unbroken, tmp_path):
    with stopped_at(150):
        seqrec.train(shop, tmp_path, settings=SETTINGS, checkpoint_seconds=0)
    for path in sorted(tmp_path.glob("checkpoints/*"))[-damaged:]:
        path.write_bytes(damage(path.read_bytes()))
    resumed = seqrec.train(shop, tmp_path, settings=SETTINGS)
    assert (resumed.metrics["resumed_from_step"] > 0) == (damaged == 1)
    assert result(resumed) == result(unbroken)


def test_kills_at_random_moments_lose_nothing(shop, unbroken, tmp_path):
    words = "train", shop.path, "--out", tmp_path, "--checkpoint-seconds=0", *set_options(SETTINGS)
    moments = random.Random(0)
    for sign in ("Training", "epoch   1"):
        with Command.seqrec(*words) as command:
            command.says(sign)
            time.sleep(moments.uniform(0, 0.2))
        assert not (tmp_path / "manifest.json").exists()
    with Command.seqrec(*words) as command:
        assert "Resuming" in command.ends()
    assert result(seqrec.load(tmp_path)) == result(unbroken)
    assert {path.name for path in tmp_path.iterdir()} == {path.name for path in unbroken.path.iterdir()}


def test_a_full_disk_gets_one_line_and_the_run_resumes(shop, unbroken, tmp_path):
    mount = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    if (
        sys.platform != "linux"
        or subprocess.run([*mount, f"mount -t tmpfs x {tmp_path}"], check=False).returncode
    ):
        pytest.skip("a small file system cannot be mounted here")
    words = [sys.executable, "-m", "seqrec", "train", str(shop.path), "--out=run", *set_options(SETTINGS)]
    script = f"""
        mkdir disk && mount -t tmpfs -o size=4m x disk && cd disk
        {shlex.join(words)} --checkpoint-seconds=0 2>../first & training=$!
        until ls run/checkpoints/stage* >/dev/null 2>&1; do sleep 0.01; done
        while kill -0 $training 2>/dev/null; do cat /dev/zero >>filler 2>/dev/null; sleep 0.01; done
        wait $training; echo status $?
        rm filler && {shlex.join(words)} && cp run/metrics.json ..
    """
    with Command([*mount, script], cwd=tmp_path) as command:
        assert "status 2" in command.ends()
    *_, last = (said := (tmp_path / "first").read_text()).splitlines()
    assert "No space left" in last and "Traceback" not in said
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["resumed_from_step"] > 0
    assert [epoch["loss"] for epoch in metrics["epochs"]] == result(unbroken)[0]


def test_tensorboard_reads_each_epoch_of_a_resumed_run_once(shop, tmp_path):
    with stopped_at(150):
        seqrec.train(shop, tmp_path, settings=SETTINGS)
    curves = EventAccumulator(str(tmp_path / "tensorboard/stage-1"))
    assert 0 < len(curves.Reload().Scalars("train/loss")) < 3
    epochs = seqrec.train(shop, tmp_path, settings=SETTINGS).metrics["epochs"]
    curves.Reload()
    assert [point.step for point in curves.Scalars("train/loss")] == [1, 2, 3]
    assert [point.value for point in curves.Scalars("validation/ndcg@10")] == pytest.approx(
        [epoch["validation"]["ndcg@10"] for epoch in epochs]
    )


def test_a_run_without_checkpoints_can_be_repeated_after_a_failure_at_its_end(shop, tmp_path, monkeypatch):
    with monkeypatch.context() as patched, pytest.raises(OSError, match="No space"):
        patched.setattr(job, "mark_finished", Mock(side_effect=OSError("No space left on device")))
        seqrec.train(shop, tmp_path, model="popular")
    assert seqrec.train(shop, tmp_path, model="popular").metrics["users"] == 601


@pytest.mark.parametrize("mine", ["model/notes.txt", "checkpoints/epoch-1.pt", "metrics.json"])
def test_a_copied_config_does_not_make_a_users_folder_a_runs(mine, shop, unbroken, tmp_path):
    shutil.copy(unbroken.path / "config.yaml", tmp_path)
    (tmp_path / mine).parent.mkdir(exist_ok=True)
    (tmp_path / mine).write_text("mine")
    with pytest.raises(seqrec.SeqrecError, match="not a run's"):
        seqrec.train(shop, tmp_path, model=tmp_path / "config.yaml")
    assert (tmp_path / mine).read_text() == "mine"
