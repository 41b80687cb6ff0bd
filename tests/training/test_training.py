import json
import subprocess
import sys

import pytest
import torch
import yaml
from safetensors.torch import load_file

import seqrec
from seqrec import SeqrecError
from seqrec.artifacts.run_folder import claimed
from seqrec.evaluation.held_out import held_out
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training import loop
from tests.helpers import CPU, QUICK, as_log, quick, random_lists


def losses(run):
    return [epoch["terms"] for epoch in run.metrics["epochs"]]


def test_ufrec_beats_popularity_on_the_shop_log(shop, shop_run, tmp_path):
    popular = seqrec.train(shop, tmp_path / "popular", model="popular")
    assert shop_run.metrics["test"]["all"]["ndcg@10"] > 1.5 * popular.metrics["test"]["all"]["ndcg@10"] > 0


@pytest.mark.parametrize("recipe", ["ufrec", "ufrecpaper", "sasrec"])
@pytest.mark.parametrize("softmax", ["full", "sampled"])
def test_a_planted_cycle_is_learned(recipe, softmax, tmp_path):
    lists = [[(user + 7 * t) % 30 for t in range(5 + user % 15)] for user in range(120)]
    settings = {
        "train.epochs": 12,
        "train.learning_rate": 0.02,
        "train.batch_targets": 128,
        "model.dropout": 0.1,
    }
    settings |= {"train.softmax": softmax, "train.negatives": 12, "train.patience": 2}
    run = seqrec.run(as_log(lists), tmp_path / "run", model=recipe, settings=QUICK | settings)
    assert run.metrics["test"]["all"]["mrr@5"] > 0.95
    assert {epoch["targets"] for epoch in run.metrics["epochs"]} == {sum(len(items) - 3 for items in lists)}


def test_held_out_events_change_no_training_loss(tmp_path):
    lists = random_lists(80, 40, 3, 30)
    changed = [[*items[:-2], 39 - items[-2], 1000 + user] for user, items in enumerate(lists)]
    one, other = (
        seqrec.run(as_log(log), tmp_path / str(n), settings=QUICK) for n, log in enumerate([lists, changed])
    )
    assert losses(one) == losses(other)
    assert one.metrics["validation"] != other.metrics["validation"]
    assert other.metrics["test"]["all"]["hr@20"] == 0  # its test items were never trained on


def test_test_events_do_not_choose_the_checkpoint(tmp_path):
    lists = random_lists(80, 40, 3, 30)
    changed = [[*items[:-1], 39 - items[-1]] for items in lists]
    for name, log in {"one": lists, "other": changed}.items():
        seqrec.run(as_log(log), tmp_path / name, refit=False, settings=QUICK | {"train.epochs": 6})
    assert (tmp_path / "one/model/weights.safetensors").read_bytes() == (
        tmp_path / "other/model/weights.safetensors"
    ).read_bytes()


def test_a_random_log_scores_chance(tmp_path):
    run = seqrec.run(
        as_log(random_lists(3000, 100, 4, 9)), tmp_path / "run", settings=QUICK | {"train.epochs": 4}
    )
    assert run.metrics["test"]["all"]["hr@10"] == pytest.approx(0.1, abs=0.018)  # 3.3 standard errors


def test_training_stops_early_and_keeps_the_best_epoch(tmp_path):
    settings = QUICK | {"train.epochs": 50, "train.patience": 3}
    metrics = seqrec.run(as_log(random_lists(200, 60, 4, 9)), tmp_path / "run", settings=settings).metrics
    scores = [epoch["validation"]["ndcg@20"] for epoch in metrics["epochs"]]
    assert len(scores) == metrics["best_epoch"] + 3 < 50
    assert metrics["validation"]["all"]["ndcg@20"] == max(scores) == scores[metrics["best_epoch"] - 1]


def test_many_shards_train_each_target_and_evaluate_each_user_once(tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.writing.SHARD_EVENTS", 100)
    lists = random_lists(151, 40, 3, 20)
    run = seqrec.run(as_log(lists), tmp_path / "run", settings=QUICK | {"train.validation_users": 50})
    assert len(run.dataset.shards) > 10
    assert [epoch["targets"] for epoch in run.metrics["epochs"]] == [
        sum(len(items) - 3 for items in lists)
    ] * 2
    assert run.metrics["users"] == 151
    for world in (1, 3):
        shares = [
            held_out(run.dataset, "validation", Runtime(CPU, rank=r, world=world), limit=50)
            for r in range(world)
        ]
        assert sorted(user for share in shares for part in share for user in part.histories.users) == list(
            range(50)
        )


@pytest.mark.parametrize(
    ("recipe", "changes", "stop"),
    [
        ("ufrec", {}, 2),
        ("ufrec", {"train.softmax": "sampled", "train.negatives": 32, "train.updates": "sparse"}, 2),
        ("caser", {}, 2),
        *(("s2pnm", {}, stop) for stop in (2, 3, 4, 6, -1)),  # in pretraining, the main stage and the refit
    ],
)
def test_an_interrupted_run_resumes_to_the_same_weights(
    shop_log, tmp_path, monkeypatch, recipe, changes, stop
):
    options = {"model": recipe, "settings": quick(recipe) | changes}
    train_epoch, started, last = loop.train_epoch, [], None

    def counted(*arguments):
        started.append(record := train_epoch(*arguments))
        if len(started) == last:
            raise KeyboardInterrupt
        return record

    monkeypatch.setattr(loop, "train_epoch", counted)
    unbroken = seqrec.run(shop_log, tmp_path / "unbroken", **options)
    total = len(started)
    started, last = [], total if stop < 0 else stop
    with pytest.raises(KeyboardInterrupt):
        seqrec.run(shop_log, tmp_path / "run", **options)
    with pytest.raises(SeqrecError, match="not a finished run"):
        seqrec.load(tmp_path / "run")

    resumed = seqrec.run(shop_log, tmp_path / "run", **options)
    assert len(started) == total + 1  # only the interrupted epoch is repeated
    assert resumed.metrics["resumed_from_step"] > 0 == unbroken.metrics["resumed_from_step"]
    assert losses(resumed) == losses(unbroken)
    weights = [load_file(run.path / "model/weights.safetensors") for run in (resumed, unbroken)]
    assert all(weights[0][name].equal(weights[1][name]) for name in weights[1])


def test_a_used_folder_is_reused_or_refused_but_never_overwritten(shop, tmp_path):
    out = tmp_path / "run"
    seqrec.train(shop, out, settings=QUICK)
    before = {path: path.read_bytes() for path in out.rglob("*.*")}
    seqrec.train(shop, out, settings=QUICK)
    with pytest.raises(SeqrecError, match=r"train\.epochs is 2, not 3"):
        seqrec.train(shop, out, settings=QUICK | {"train.epochs": 3})
    other_log = as_log(random_lists(9, 5, 4, 6))
    with pytest.raises(SeqrecError, match="another dataset"):
        seqrec.train(seqrec.prepare(other_log, tmp_path / "other"), out, settings=QUICK)
    with pytest.raises(SeqrecError, match="another dataset"):
        seqrec.run(other_log, out, settings=QUICK)
    with pytest.raises(SeqrecError, match="not a run's"):
        seqrec.train(shop, tmp_path, settings=QUICK)
    assert {path: path.read_bytes() for path in out.rglob("*.*")} == before


def test_a_runs_config_repeats_it(shop, tmp_path):
    first = seqrec.train(shop, tmp_path / "first", seed=5, settings=QUICK)
    assert yaml.safe_load((first.path / "config.yaml").read_text())["provenance"]["dataset_hash"] == shop.hash
    assert losses(seqrec.train(shop, tmp_path / "again", model=first.path / "config.yaml")) == losses(first)
    assert losses(seqrec.train(shop, tmp_path / "other", seed=6, settings=QUICK)) != losses(first)


def test_users_with_one_or_two_events_get_lists_but_are_not_evaluated(tmp_path):
    lists = [[1], [2, 3], *random_lists(20, 30, 4, 8)]
    run = seqrec.run(as_log(lists), tmp_path / "run", settings=QUICK)
    assert run.metrics["users"] == 20
    assert run.metrics["epochs"][0]["targets"] == 1 + sum(len(items) - 3 for items in lists[2:])
    assert len(run.recommend(user="u0")) == len(run.recommend(user="u1")) == 10


def test_training_in_one_process_imports_neither_ray_duckdb_nor_scipy(shop, tmp_path):
    script = (
        "import json, sys, seqrec\n"
        "for report in (False, True):\n"
        "    seqrec.train(sys.argv[1], sys.argv[2], settings=json.loads(sys.argv[3]), report=report)\n"
        "    print(sorted({'ray', 'duckdb', 'scipy', 'torch', 'torch._dynamo'} & set(sys.modules)))"
    )
    command = [sys.executable, "-c", script, shop.path, tmp_path / "run", json.dumps(QUICK)]
    assert subprocess.check_output(command, text=True).splitlines() == ["['torch']", "['scipy', 'torch']"]


def test_a_folder_that_another_command_is_writing_is_refused(shop, tmp_path):
    with (
        claimed(tmp_path / "run", load_config("ufrec", {})),
        pytest.raises(SeqrecError, match="another seqrec"),
    ):
        seqrec.train(shop, tmp_path / "run", model="popular")


def test_a_moved_dataset_is_found_again_by_repeating_the_command(tmp_path):
    seqrec.train(
        seqrec.prepare(as_log(random_lists(9, 30, 4, 6)), tmp_path / "old"), tmp_path / "run", model="popular"
    )
    moved = (tmp_path / "old").rename(tmp_path / "new")
    assert len(seqrec.train(moved, tmp_path / "run", model="popular").recommend(user="u1")) == 10


def test_training_leaves_the_callers_random_numbers_alone(shop, tmp_path):
    before = torch.get_rng_state()
    seqrec.train(shop, tmp_path / "run", settings=QUICK).recommend()
    assert torch.get_rng_state().equal(before)


@pytest.mark.parametrize("recipe", ["ufrec", "s2pnm", "popular"])
def test_the_refit_serves_the_newest_items_and_leaves_the_metrics_held_out(recipe, tmp_path):
    log = as_log([[*items, 99] for items in random_lists(60, 30, 3, 9)])
    options = {"model": recipe, "settings": quick(recipe)}
    held_out, refitted = (seqrec.run(log, tmp_path / str(r), refit=r, **options) for r in (False, True))
    assert "i99" not in held_out.recommend(["i1"], k=31)["item_id"].to_pylist()
    assert "i99" in refitted.recommend(["i1"], k=31)["item_id"].to_pylist()
    assert refitted.metrics["test"] == held_out.metrics["test"] == seqrec.evaluate(refitted)["test"]
    with pytest.raises(SeqrecError, match="without a refit"):
        seqrec.run(log, held_out.path, **options)


@pytest.mark.parametrize("split", ["time", "user-fraction", "leave-one-out"])
@pytest.mark.parametrize("recipe", ["ufrec", "caser", "popular", "s2pnm+uf", "biasedmf+uf"])
def test_a_recipe_trains_and_ranks_under_every_split(recipe, split, rated_log, tmp_path):
    settings = quick(recipe.removesuffix("+uf")) | {"train.epochs": 1}
    run = seqrec.run(
        rated_log[:800], tmp_path / "run", model=recipe, split=split, settings=settings, refit=False
    )
    counts = run.dataset.manifest.split
    assert run.metrics["counts"]["test"]["events"] == counts.test_events
    assert run.metrics["users"] == counts.evaluated_users
    assert (
        seqrec.evaluate(run)["test"] == run.metrics["test"]
    )  # so the saved model is the one that was scored
    assert run.recommend(log=rated_log[:800]) == run.recommend()
