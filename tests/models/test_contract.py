"""What every recipe must do. A new recipe joins these tests by existing."""

import os
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch

import seqrec
from seqrec.data.batch import Batch
from seqrec.data.epochs import batches, pools
from seqrec.data.histories import UNKNOWN
from seqrec.distributed.placement import Placement
from seqrec.evaluation.evaluator import evaluate_parts
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import states_of
from seqrec.recipes import load_config, recipe_names
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from seqrec.training.models import facts_of, training_of
from tests.helpers import CPU, blocks, gradients, quick, random_lists, task_of, timed, without_dropout

GROUPS, GROUP_ITEMS = 4, 12
CASES = {name: (name, {}) for name in recipe_names()} | {
    "ufrec with text": ("ufrec", {"model.text": "vectors"}),
    "hstu with query times": ("hstu", {"model.times": "query"}),
    "lrd in full": ("lrd", {"model.times": "query", "model.layers": 1, "model.latent": 2}),
    "llmesr+uf": ("llmesr+uf", {}),
    "svdpp for rating": ("svdpp", {"task": "rating"}),
    "rum with features": ("rum", {"model.memory": "features", "model.slots": 2, "model.alpha": 1}),
}
BRISK = {
    "train.batch_targets": 128,
    "train.batch_users": 16,
    "train.learning_rate": 0.02,
    "train.average": 0.15,
}
SLOW_LEARNERS = {
    "rum with features": {"train.epochs": 24, "train.learning_rate": 0.05},
    "bert4rec": {
        "train.epochs": 40,
        "train.patience": 40,
        "train.learning_rate": 0.007,
        "model.dim": 32,
        "model.blocks": 1,
    },
    **{case: {"train.epochs": 12} for case in ("gru4rec", "caser", "esasrec", "lrd", "lrd in full")},
}
LEARNERS = [
    case for case, (recipe, _) in CASES.items() if load_config(recipe, {"task": task_of(recipe)}).learns
]
every_case = pytest.mark.parametrize("case", CASES)
every_learner = pytest.mark.parametrize("case", LEARNERS)
pytestmark = pytest.mark.xdist_group("contract")


def planted_log():
    """Synthetic: each user walks part of the cycle of one group of items. Half are in the first group."""
    rng, rows = np.random.default_rng(0), []
    for user in range(200):
        group, start, time = max(user % 6 - 2, 0), rng.integers(GROUP_ITEMS), 1_600_000_000 + 9000 * user
        for step in range(rng.integers(5, 10)):
            item, time = (
                group * GROUP_ITEMS + (start + step) % GROUP_ITEMS,
                time + int(rng.integers(1, 10**6)),
            )
            rows.append({"user": f"u{user}", "item": f"i{item}", "time": time, "rating": 1.0 + item % 5})
    return pa.Table.from_pylist(rows)


def planted_items():
    rng, items = np.random.default_rng(1), range(1, GROUPS * GROUP_ITEMS)  # the first has no description
    return pa.table(
        {
            "item_id": [f"i{item}" for item in items],
            "category": [f"c{item // GROUP_ITEMS}" for item in items],
            "brand": [f"b{item % 3}" if item % 7 else None for item in items],
            "vector": [
                (rng.normal(size=10) + 2 * np.eye(10)[item // GROUP_ITEMS]).tolist() for item in items
            ],
        }
    )


@pytest.fixture(scope="module")
def datasets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    return {
        split: seqrec.prepare(planted_log(), folder / split, items=planted_items(), split=split)
        for split in ("leave-one-out", "time", "user-fraction")
    }


@pytest.fixture(scope="module")
def dataset(datasets):
    return datasets["leave-one-out"]


@pytest.fixture(scope="module")
def other_ending(tmp_path_factory):
    """The same training part, but each user's last two events are others, and later."""
    rows = planted_log().to_pylist()
    for row, after_next in zip(rows, [*rows[2:], {}, {}], strict=True):
        if after_next.get("user") != row["user"]:
            row |= {"item": "i5", "time": row["time"] + 10**7, "rating": 1.0}
    folder = tmp_path_factory.mktemp("ending") / "data"
    return seqrec.prepare(pa.Table.from_pylist(rows), folder, items=planted_items(), split="leave-one-out")


def settings_of(case):
    recipe, changes = CASES[case]
    return quick(recipe) | {"task": task_of(recipe)} | changes


@pytest.fixture(scope="module")
def trained(dataset, tmp_path_factory):
    @cache
    def train(case):
        recipe, settings = CASES[case][0], settings_of(case)
        config = load_config(recipe, settings)
        if config.learns:
            settings |= (
                without_dropout(recipe) | BRISK | {"train.epochs": 6 if config.model.sequential else 16}
            )
        if config.objectives.sampled:  # or validation, which ranks seen items too, would choose at random
            settings |= {"objectives.sampled.unseen": False, "objectives.sampled.horizon": 1}
        settings |= SLOW_LEARNERS.get(case, {})
        return seqrec.train(dataset, tmp_path_factory.mktemp("run"), model=recipe, settings=settings)

    return train


@every_case
def test_it_learns_a_planted_pattern(case, trained, dataset):
    test, model = trained(case).metrics["test"], trained(case).bundle.description.model
    if "frozen" in test:
        assert test["frozen"]["rmse"] < 0.6 * dataset.manifest.ratings["test"].deviation
    elif case in ("popular", "recentpopular", "repeat", "ownitems"):
        assert max(scope["hr@10"] for scope in test.values()) > 0.4  # chance is 0.25
    elif model.sequential:
        assert test["unseen"]["mrr@5"] > 0.7  # knowing the group alone gives 0.5
    else:
        assert test["unseen"]["hr@10"] > 0.7


@every_case
def test_it_survives_saving_and_serves(case, trained, datasets):
    run = seqrec.load(trained(case).path)
    assert seqrec.evaluate(run)["test"] == run.metrics["test"]
    assert run.recommend(log=planted_log()) == run.recommend()
    assert len(run.recommend(["i3", "never seen", "i4"], k=5, seen="keep")) == 5
    for dataset in datasets.values():
        scores = evaluate_parts(run.bundle.ranker, dataset, Runtime(CPU), run.bundle)
        assert scores["counts"]["test"]["events"] == dataset.manifest.split.test_events


@torch.no_grad()
def scores_of(model, batch):
    scores = torch.empty(len(model.items), len(batch))
    model.score(states_of(model, batch), slice(0, len(model.items)), scores)
    return scores.T


def prefixes(histories):
    return Batch.runs(histories, 1, histories.lengths - 1).timed()


def some_histories():
    """One is longer than any window, and one has an unknown item."""
    return timed([*random_lists(5, 48, 2, 9), [3, 4, UNKNOWN, 5, 6], *random_lists(1, 48, 90, 90)])


@every_case
def test_a_prefix_scores_the_same_alone_as_in_a_batch(case, trained):
    model, batch = trained(case).bundle.ranker.model, prefixes(some_histories())
    together = scores_of(model, batch)
    for row in [*range(len(batch) - 80), len(batch) - 1]:
        one = batch.take([row])
        alone = replace(Batch.whole(one.prefixes()), query_times=one.query_times)
        torch.testing.assert_close(scores_of(model, alone)[0], together[row], rtol=1e-3, atol=1e-3)
    with torch.no_grad():
        items = np.arange(len(batch)) % len(model.items)
        pairs = model.score_pairs(states_of(model, batch), items)
    torch.testing.assert_close(pairs, together[np.arange(len(batch)), items], rtol=1e-3, atol=1e-3)


@every_case
def test_training_sees_no_future(case, trained):
    model, before = trained(case).bundle.ranker.model.eval(), timed(random_lists(4, 48, 9, 9))
    before = before.head(np.minimum(before.lengths, model.window + 1))
    later = (before.owners == 0) & (np.arange(len(before.items)) >= before.lengths[0] // 2)
    told = later if not model.reads_query_time else later & np.roll(later, 1)
    after = replace(
        before,
        items=(before.items + later) % 48,
        ratings=np.where(later, 6 - before.ratings, before.ratings),
        timestamps=before.timestamps + 10**13 * told,
    )
    encoded = []
    for histories in (before, after):
        batch = prefixes(histories)
        encoded.append(model.encode(replace(batch, histories=histories.head(histories.lengths - 1))))
    earlier = (batch.owners > 0) | (batch.lengths <= before.lengths[0] // 2)
    torch.testing.assert_close(encoded[0][earlier], encoded[1][earlier], rtol=1e-5, atol=1e-6)


def learners(config, dataset, runtime):
    """One for each stage, at the start of an epoch, with its batches."""
    for stage in config.stages:
        learner = Learner(stage, facts_of(config, dataset), 0, runtime, None, training_of(dataset))
        learner.begin_epoch(99, dataset, False)
        yield learner, list(batches(learner.dealer()(pools(dataset.shards, 0, 1)[0])))


@every_learner
def test_a_step_depends_only_on_what_a_checkpoint_holds(case, dataset):
    config = load_config(
        CASES[case][0], settings_of(case) | {"train.softmax": "sampled", "train.negatives": 16}
    )
    for learner, dealt in learners(config, dataset, Runtime(CPU)):
        learner.step(dealt[0], 1, 99)
        resumed = Learner(learner.stage, learner.facts, 0, Runtime(CPU), None, training_of(dataset))
        resumed.load_state_dict(learner.state_dict())
        for each in (learner, resumed):
            torch.manual_seed(5)
            each.step(dealt[-1], 2, 99)
        torch.testing.assert_close(resumed.state_dict(), learner.state_dict(), rtol=0, atol=0)


@every_learner
def test_held_out_events_reach_no_loss(case, dataset, other_ending):
    config, found = load_config(CASES[case][0], settings_of(case)), []
    for data in (dataset, other_ending):
        found.append([])
        for learner, dealt in learners(config, data, Runtime(CPU)):
            learner.backward(dealt[0], 1, 99)
            found[-1].append(gradients(learner))
    assert all(any(gradient.any() for gradient in stage.values()) for stage in found[0])
    torch.testing.assert_close(*found, rtol=0, atol=0)


@pytest.mark.parametrize("case", [case for case in CASES if case not in LEARNERS])
def test_held_out_events_reach_no_model_that_is_fitted_without_gradients(
    case, trained, other_ending, tmp_path
):
    settled = trained(case).path / "config.yaml"  # validation has a say in the settings, and in nothing else
    other = seqrec.train(other_ending, tmp_path, model=settled, report=False)
    batch = prefixes(some_histories())
    ours, theirs = (scores_of(run.bundle.ranker.model, batch) for run in (trained(case), other))
    assert ours.std(1).all()
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


def measure(configs, dataset, runtime):
    """Terms and gradients of two batches, of which one leaves a worker idle; and each model's metrics."""
    found, metrics = {}, {}
    for case, config in configs.items():
        stages = learners(config, dataset, runtime) if config.learns else []
        for stage, (learner, (batch, *_)) in enumerate(stages):
            for windows in (batch, batch.take(slice(1))):
                terms = learner.backward(windows, 1, 99)
                totals = {name: runtime.sum(term.total.detach()) for name, term in terms.items()}
                found[case, stage, len(windows)] = {
                    name: tensor.numpy() for name, tensor in (totals | gradients(learner)).items()
                }
        facts = facts_of(config, dataset)
        torch.manual_seed(0)
        model = config.model.assemble(facts)
        model.prime(training_of(dataset))
        metrics[case] = evaluate_parts(Ranker(model, facts.counts), dataset, runtime)["test"]
    return found, metrics


@pytest.mark.ray
def test_two_workers_find_what_one_does_for_every_recipe_and_a_plug_in(dataset, tmp_path, monkeypatch):
    from seqrec.distributed.launch import launch

    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    configs = {
        case: load_config(recipe, settings_of(case) | without_dropout(recipe))
        for case, (recipe, _) in CASES.items()
    }
    (tmp_path / "mine.py").write_text(blocks("extending.md", "python")[0])
    (tmp_path / "mine.yaml").write_text(blocks("extending.md", "yaml")[0])
    with monkeypatch.context() as patched:  # the workers are told nothing of the file
        patched.setenv("SEQREC_PLUGINS", os.fspath(tmp_path / "mine.py"))
        configs["plug-in"] = load_config(tmp_path / "mine.yaml", {"train.precision": "fp32"})
    shared, metrics = launch(lambda runtime: measure(configs, dataset, runtime), Placement(workers=2), print)
    alone, expected = measure(configs, dataset, Runtime(CPU))
    torch.testing.assert_close(shared, alone, rtol=1e-3, atol=1e-5)
    for case in CASES:
        for scope, figures in expected[case].items():
            name = "rmse" if "rmse" in figures else "ndcg@10"
            assert metrics[case][scope][name] == pytest.approx(figures[name], abs=0.005), case
