from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
import torch

import seqrec
from seqrec.config import TrainConfig
from seqrec.errors import Diverged, SeqrecError
from seqrec.models.counting.trend import log_trends
from seqrec.objectives.soft_labels import persistence
from seqrec.recipes import load_config
from seqrec.training import adapting, loop
from seqrec.training.adapting import adapted
from seqrec.training.optimizer import DenseAdamW
from tests.helpers import QUICK, as_log, make_learner, ragged, random_lists

RISING, FALLING = 0, 1


def drifting(clock, drift=True):
    """Synthetic: of 30 items, one is frequent only at the end, and one only before it."""
    rng = np.random.default_rng(0)
    histories = ragged(random_lists(2000, 30, 8, 8))
    times = rng.permutation(len(histories.items))
    late = times > 0.85 * len(times) if clock == "time" else np.arange(len(times)) % 8 >= 6
    special = drift & (rng.random(len(times)) < 0.2)
    items = np.where(special, np.where(late, RISING, FALLING), histories.items)
    return replace(histories, items=items, timestamps=times)


def trends_of(histories, clock):
    shards = [histories.take(slice(700)), histories.take(slice(700, None))]
    return log_trends(lambda: iter(shards), np.bincount(histories.items), clock)


@pytest.mark.parametrize("clock", ["time", "position"])
def test_a_trend_is_found_where_there_is_one(clock):
    trends = trends_of(drifting(clock), clock)
    assert trends[RISING] > 0.7 and trends[FALLING] < -0.7 and abs(trends[2:]).max() < 0.6
    assert abs(trends_of(drifting(clock, drift=False), clock)).max() < 0.15


def test_a_wrong_date_does_not_hide_the_trend():
    histories = drifting("time")
    clean = trends_of(histories, "time")
    histories.timestamps[5] = 10**17
    np.testing.assert_allclose(trends_of(histories, "time"), clean, atol=0.1)


def test_events_of_one_moment_have_no_trend():
    assert not trends_of(replace(drifting("time"), timestamps=None), "time").any()


def test_the_trend_is_in_the_scores_but_not_in_training():
    histories = drifting("position")
    learner = make_learner(30, {"model.trend": 2}, recipe="best")
    counts = np.bincount(histories.items)
    model = learner.stage.model.assemble(replace(learner.facts, counts=counts))
    model.prime(lambda: iter([histories]))
    states, items = torch.zeros(1, 16), np.arange(30)[None]
    trained, served = (model.train(mode).score_sets(states, items)[0].detach() for mode in (True, False))
    np.testing.assert_allclose(trained - trained[0], 0.85 * np.log(counts / counts[0]), atol=1e-5)
    np.testing.assert_allclose(served - trained, 2 * trends_of(histories, "position"), atol=1e-5)


def test_settings_follow_the_data_unless_they_are_given(shop_log, shop, tmp_path):
    by_time = seqrec.prepare(shop_log, tmp_path / "data")
    usual, timed = (adapted(load_config("best", {}), data) for data in (shop, by_time))
    assert (usual.model.clock, timed.model.clock, usual.adapt) == ("position", "time", [])
    assert (usual.model.dim, usual.train.batch_targets, usual.model.text) == (64, 256, None)

    split = shop.manifest.split.model_copy(update={"training_targets": 10**8, "trained_items": 10**6})
    huge = adapted(
        load_config("best", {}), replace(shop, manifest=shop.manifest.model_copy(update={"split": split}))
    )
    assert huge.train.sparse(10**6) and not usual.train.sampled(shop.trained_items)
    assert huge.train.weight_decay < usual.train.weight_decay / 100
    assert huge.train.patience == load_config("best", {}).train.patience < usual.train.patience

    (tmp_path / "mine.yaml").write_text("extends: best\nmodel: {dim: 8}")
    mine = adapted(load_config(tmp_path / "mine.yaml", {"train": {"batch_targets": 7}}), shop)
    assert (mine.model.dim, mine.train.batch_targets, mine.model.dropout) == (8, 7, usual.model.dropout)
    (tmp_path / "staged.yaml").write_text("extends: ufrec\npretrain: {extends: ufrec}")
    assert adapted(load_config(tmp_path / "staged.yaml", {}), shop).pretrain.train.learning_rate == 0.003
    with pytest.raises(SeqrecError, match="cannot be left to the data"):
        adapted(load_config("best", {"adapt": ["model.heads"]}), shop)
    with pytest.raises(SeqrecError, match="cannot be left to the data"):
        adapted(load_config("popular", {"adapt": ["model.dim"]}), shop)


def cycles(shuffled):
    """Synthetic: each user goes through one of ten sets of 20 items."""
    rng = np.random.default_rng(0)
    lists = [user % 10 * 20 + (rng.integers(20) + np.arange(12)) % 20 for user in range(400)]
    return [(rng.permutation(items) if shuffled else items).tolist() for items in lists]


@pytest.mark.parametrize("seed", range(5))
def test_persistence_equals_plain_counting(seed):
    lists = random_lists(30, 8, 1, 9, seed)
    starts = [(items, t) for items in lists for t in range(len(items))]

    def share(items, t, gap):
        others = [(row, s) for row, s in starts if row[s] == items[t] and (row is not items or s != t)]
        apart = [(row, s) for row, s in others if row is not items or not t <= s < t + gap]
        return sum(row[s + 1 : s + 2] == [items[t + gap]] for row, s in apart) / len(others)

    first, second = (
        np.mean([share(*at, gap) for at in starts if at[1] + gap < len(at[0])]) for gap in (1, 2)
    )
    assert persistence(ragged(lists)) == pytest.approx(second / first)
    assert persistence(ragged([[0], [1]])) == persistence(ragged([[0, 1, 2]])) == 0


def test_an_event_that_is_logged_twice_is_no_sign_of_persistence():
    assert persistence(ragged([[0, 1], [0, 1], [2, 2, 3], [4, 5, 5]])) == 0


def test_labels_reach_further_where_order_says_less(tmp_path):
    ordered, shuffled = (seqrec.prepare(as_log(cycles(way)), tmp_path / str(way)) for way in (False, True))

    def labels(dataset, changes):
        return adapted(load_config("best", changes), dataset).objectives.soft_labels

    assert (labels(ordered, {}).decay, labels(shuffled, {}).decay) == (0.3, 0.7)
    assert labels(shuffled, {"objectives.soft_labels.decay": 0.1}).decay == 0.1
    assert labels(shuffled, {"objectives.soft_labels": None, "objectives.next_item": {}}) is None


def test_text_is_used_where_it_can_be(tmp_path, monkeypatch):
    log, ids = as_log(random_lists(9, 5, 4, 6)), [f"i{item}" for item in range(5)]
    titled, vectors = (
        seqrec.prepare(log, tmp_path / name, items=pa.table({"item": ids, name: column}))
        for name, column in {"title": ids, "vector": np.eye(5).tolist()}.items()
    )
    for installed, expected in ((object(), "auto"), (None, None)):
        monkeypatch.setattr(adapting, "find_spec", lambda _, found=installed: found)
        assert adapted(load_config("best", {}), titled).model.text == expected
        assert adapted(load_config("best", {}), vectors).model.text == "auto"
    without, given = (adapted(load_config("best", {"model.text": text}), vectors) for text in (None, "auto"))
    assert without.model.text is None and given.train.table_rate < without.train.table_rate


def test_a_run_records_what_the_data_chose_and_is_not_taken_for_another(shop, tmp_path):
    out = tmp_path / "run"
    seqrec.train(shop, out, settings=QUICK | {"model.dropout": 0.1}, report=False)
    stored = load_config(out / "config.yaml", {})
    assert (stored.recipe, stored.adapt, stored.train.updates) == ("best", [], "dense")
    with pytest.raises(SeqrecError, match=r"model\.dropout is 0\.1"):
        seqrec.train(shop, out, settings=QUICK)
    assert seqrec.load(out).metrics["model"] == "best"


def test_tables_move_faster_but_decay_alike():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(4, 3)) for _ in range(2)]
    theirs = [torch.nn.Parameter(weight.detach().clone()) for weight in ours]
    optimizer = DenseAdamW(ours, TrainConfig(table_rate=4, weight_decay=2), ours[:1])
    reference = torch.optim.AdamW(
        [{"params": theirs[:1], "lr": 0.04, "weight_decay": 0.5}, {"params": theirs[1:]}],
        0.01,
        weight_decay=2,
    )
    for number in range(1, 4):
        for one, other in zip(ours, theirs, strict=True):
            one.grad = other.grad = torch.randn(4, 3)
        optimizer.step(number, 0.01)
        reference.step()
    torch.testing.assert_close(ours, theirs)


def test_a_run_that_diverges_keeps_its_best_epoch(shop, tmp_path, monkeypatch):
    sound = seqrec.train(shop, tmp_path / "sound", settings=QUICK, report=False)
    train_epoch = loop.train_epoch

    def failing(learner, batches, position, *rest):
        record = train_epoch(learner, batches, position, *rest)
        if len(position.epochs) == 2:
            raise Diverged("the loss is not finite")
        return record

    monkeypatch.setattr(loop, "train_epoch", failing)
    run = seqrec.train(shop, tmp_path / "run", settings=QUICK | {"train.epochs": 9}, report=False)
    assert (len(run.metrics["epochs"]), run.metrics["test"]) == (2, sound.metrics["test"])
