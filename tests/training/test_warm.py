"""`--from`: what is kept, what is refused, and that no metric gains from what the old run has seen."""

import shutil
from dataclasses import replace
from functools import partial
from unittest.mock import Mock

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pytest
import torch
import yaml

import seqrec
from seqrec import SeqrecError
from seqrec.api.jobs import read_job
from seqrec.api.parent import Parent
from seqrec.data import overlap
from seqrec.data.batch import Batch
from seqrec.data.epochs import Dealer, batches, pools
from seqrec.data.histories import SECOND, Histories
from seqrec.data.shards import read_training
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import states_of
from seqrec.recipes import load_config, recipe_names
from seqrec.runtime import Runtime
from seqrec.training import learner as learner_module
from seqrec.training.learner import Learner
from seqrec.training.models import bundle_of, facts_of, training_of
from seqrec.training.new_items import with_new_items
from seqrec.training.validation import Validation
from seqrec.training.warm import WarmStart
from tests.helpers import CPU, QUICK, as_log, quick, random_lists, task_of, timed
from tests.models.test_contract import planted_items, planted_log

pytestmark = pytest.mark.xdist_group("warm")
train, whole_run = (partial(step, report=False) for step in (seqrec.train, seqrec.run))
SETTINGS = QUICK | {"model.dropout": 0.1, "train.learning_rate": 0.01}
LEARNING = [name for name in recipe_names() if load_config(name, {"task": task_of(name)}).learns]


@pytest.fixture(scope="module")
def twins(tmp_path_factory):
    """A dataset; and the same with more users and items, whose ids and attributes renumber the others."""
    folder, log, items = tmp_path_factory.mktemp("twins"), planted_log(), planted_items()
    extra = [
        {"user": f"new{user}", "item": f"a{step}", "time": 1_601_000_000 + step, "rating": 3.0}
        for user in range(7)
        for step in range(8)
    ]
    described = [
        {"item_id": f"a{number}", "category": "c3", "brand": "b2", "vector": items["vector"][number].as_py()}
        for number in range(5)
    ]
    wider = (
        pa.concat_tables([table, pa.Table.from_pylist(rows, table.schema)])
        for table, rows in ((log, extra), (items, described))
    )
    return (
        seqrec.prepare(log, folder / "old", items=items, split="leave-one-out"),
        seqrec.prepare(
            next(wider), folder / "new", items=(wider_items := next(wider)), split="leave-one-out"
        ),
        seqrec.prepare(log, folder / "untouched", items=wider_items, split="leave-one-out"),
    )


def scrambled(config, dataset):
    """A model in which every weight matters, without the cost of training it."""
    facts = facts_of(config, dataset)
    torch.manual_seed(1)
    model = config.model.assemble(facts)
    model.prime(training_of(dataset))
    with torch.no_grad():
        for weight in model.parameters():
            weight += 0.3 * torch.randn_like(weight)
    return Ranker(model.eval(), facts.counts, facts.features)


@torch.no_grad()
def scores(model, histories, items):
    last = Batch.runs(histories, histories.lengths - 1, np.ones(len(histories), int)).timed()
    return model.eval().score_sets(states_of(model, last), items[None])


def places(ids, among):
    return pc.index_in(ids, among).to_numpy()


@pytest.mark.parametrize("recipe", LEARNING)
def test_every_recipe_scores_old_users_and_items_as_before(recipe, twins, tmp_path):
    old, new, _ = twins
    priors = {"model.popularity": 0, "model.trend": 0} if recipe == "best" else {}
    config = load_config(recipe, quick(recipe) | {"task": task_of(recipe)} | priors)
    ranker = scrambled(config, old)
    bundle_of(config, old, ranker, "drop").save(tmp_path / "model")
    # What is measured anew on the events is held still, so that only the matching can make a difference.
    facts = facts_of(config, new)
    items, users = places(old.item_ids(), new.item_ids()), places(old.user_ids(), new.user_ids())
    assert (items != np.arange(len(items))).all() and (users != np.arange(len(users))).any()
    for name in {"text"} & facts.features.keys():
        facts.features[name][items] = ranker.features[name]
    facts = replace(facts, scale=ranker.model.scale)
    model = WarmStart(tmp_path / "model", tmp_path, {}).model(config, new, facts, training_of(new), False)

    before = read_training(old.shards).take(slice(40))
    after = Histories(**before.recode(items).arrays() | {"users": users[before.users]})
    expected = scores(ranker.model, before, np.arange(len(items)))
    assert expected.std() > 0.01
    torch.testing.assert_close(scores(model, after, items), expected, atol=1e-4, rtol=1e-4)
    assert scores(model, read_training(new.shards), np.arange(len(facts.counts))).isfinite().all()

    if config.task == "ranking":
        learner = Learner(config, facts, 0, Runtime(CPU), model, training_of(new))
        learner.learned_until = 1_605_000_000 * SECOND
        batch = next(batches(learner.dealer()(pools(new.shards, 0, 1)[0])))
        assert torch.stack([term.total for term in learner.step(batch, 1).values()]).isfinite().all()


@pytest.mark.parametrize("recipe", LEARNING)
def test_every_recipe_with_text_takes_in_untouched_items(recipe, twins):
    dataset = twins[2]
    config = load_config(recipe, quick(recipe) | {"task": task_of(recipe), "model.text": "vectors"})
    ranker, histories = scrambled(config, dataset), read_training(dataset.shards).take(slice(40))
    wider, rows = with_new_items(config, dataset, ranker)
    known = len(ranker.counts)
    added = dataset.item_column("item_id", untouched=True).take(rows[known:])
    assert added.to_pylist() == [f"a{number}" for number in range(5)]
    old, found = (scores(r.model, histories, np.arange(len(r.counts))) for r in (ranker, wider))
    torch.testing.assert_close(found[:, :known], old)
    assert abs(found[:, known:].mean() - old.mean()) < 2 * old.std()


def test_a_warm_epoch_has_every_new_target_once_and_replays_some_others():
    histories = timed(random_lists(300, 20, 1, 40))
    times = np.random.default_rng(0).permutation(len(histories.items))
    histories = replace(histories, timestamps=times[np.lexsort((times, histories.owners))])
    targets = np.setdiff1d(np.arange(len(times)), histories.starts)
    for share, replay, replayed in [(0.2, 0.1, 0.25), (0.01, 0.1, 0.1), (0.01, 1, 1)]:
        dealer = Dealer(12, 3, 256, 4, learned_until=int((1 - share) * len(times)), replay=replay)
        dealt = np.concatenate([b.events for b in batches(dealer.deal(histories, np.random.default_rng(0)))])
        new = histories.times > dealer.learned_until
        assert sorted(dealt[new[dealt]]) == targets[new[targets]].tolist()
        assert len(set(dealt)) == len(dealt)
        assert (~new[dealt]).sum() / (~new[targets]).sum() == pytest.approx(replayed, rel=0.2)


def test_an_untouched_item_is_offered_to_those_who_like_its_kind(tmp_path):
    rng = np.random.default_rng(0)
    lists = [(user % 4 * 10 + rng.permutation(10)[:6]).tolist() for user in range(160)]
    kinds = {f"i{item}": item // 10 for item in range(40)} | {f"new{kind}": kind for kind in range(4)}
    vectors = np.eye(8)[list(kinds.values())] + rng.normal(0, 0.2, (len(kinds), 8))
    items = pa.table({"item": list(kinds), "title": [*map(str.upper, kinds)], "vector": vectors.tolist()})
    settings = SETTINGS | {"model.text": "vectors", "train.epochs": 8, "train.batch_targets": 64}
    run = whole_run(
        as_log(lists), tmp_path / "run", items=items, model="sasrec", settings=settings, refit=False
    )
    for kind in range(4):
        top = seqrec.load(run).recommend([f"i{kind * 10 + n}" for n in range(4)], k=7, seen="drop")
        assert [title for title in top["title"].to_pylist() if "NEW" in title] == [f"NEW{kind}"]
        followers = run.recommend([f"new{kind}"], k=5, seen="drop")["item_id"].to_pylist()
        assert {kinds[item] for item in followers} == {kind}
    assert seqrec.evaluate(run)["test"] == run.metrics["test"]


@pytest.fixture(scope="module")
def weeks(shop_log, tmp_path_factory):
    """A refitted run on the first 95% of a log, and datasets of all of it."""
    folder, log = tmp_path_factory.mktemp("weeks"), pyarrow.csv.read_csv(shop_log)
    early = log[: len(log) * 95 // 100]
    old = whole_run(early, folder / "old", model="sasrec", settings=SETTINGS | {"train.epochs": 8})
    return log, old, seqrec.prepare(log, folder / "data")


def test_a_warm_start_keeps_what_was_learned_and_says_where_from(weeks, tmp_path, monkeypatch):
    _, old, dataset = weeks
    warm = train(dataset, tmp_path / "warm", from_run=old, settings={"train.epochs": 1})
    fresh = train(dataset, tmp_path / "fresh", model="sasrec", settings=SETTINGS | {"train.epochs": 1})
    assert warm.metrics["test"]["all"]["ndcg@10"] > 1.4 * fresh.metrics["test"]["all"]["ndcg@10"]
    config = yaml.safe_load((warm.path / "config.yaml").read_text())
    assert (config["recipe"], config["model"]["dim"], config["train"]["patience"]) == ("sasrec", 16, 1)
    assert config["train"]["plateau"] == 1
    assert config["provenance"]["from"] == warm.metrics["from"]
    assert (warm.metrics["from"]["run"], fresh.metrics["from"]) == (str(old.path), None)
    assert warm.metrics["protocol"] == fresh.metrics["protocol"]
    assert warm.metrics["epochs"][0]["targets"] == fresh.metrics["epochs"][0]["targets"]  # a small log

    monkeypatch.setattr(learner_module, "WARM_REPLAY", 1)
    sampled = train(dataset, tmp_path / "sampled", from_run=old, settings={"train.epochs": 1})
    until = warm.metrics["from"]["last_times"]["training"]
    expected = Dealer(12, 3, 256, 4, learned_until=until, replay=0.1).targets(dataset)
    assert sampled.metrics["epochs"][0]["targets"] == pytest.approx(expected, rel=0.1)
    assert 2 * expected < fresh.metrics["epochs"][0]["targets"]

    again = {"model": warm.path / "config.yaml"}
    for other in (fresh, None):
        with pytest.raises(SeqrecError, match=f"started from {old.path}, which is not this --from"):
            train(dataset, warm.path, from_run=other, **again)
    moved = shutil.copytree(old.path, tmp_path / "moved")
    (job := tmp_path / "job.yaml").write_text(f"from: {moved}")
    assert read_job(job) == {"from_run": str(moved)}
    assert train(dataset, warm.path, from_run=moved, **again).metrics == warm.metrics


def test_the_metrics_owe_nothing_to_a_refit_on_held_out_events(weeks, tmp_path):
    log, old, _ = weeks
    twin = shutil.copytree(old.path, tmp_path / "twin")
    shutil.rmtree(twin / "dataset")  # a split by time needs only the times
    served = seqrec.load(twin).bundle
    served.ranker.model.items.weight.data.neg_()
    served.save(twin / "model")
    first, second = (
        whole_run(log, tmp_path / name, from_run=parent, settings={"train.epochs": 1})
        for name, parent in (("first", old), ("second", twin))
    )
    assert first.metrics["from"]["weights"] == "held-out-model"
    assert first.metrics["test"] == second.metrics["test"]
    # But the new refit goes on from the old one.
    tables = (run.bundle.ranker.model.items.weight.flatten() for run in (first, second))
    assert torch.cosine_similarity(*tables, 0) < 0


def test_fresh_events_let_the_served_model_be_used(weeks, tmp_path):
    log, old, _ = weeks
    parent = Parent(old)
    dataset = seqrec.prepare(log, tmp_path / "data", fresh_from=parent.fresh_from)
    split, fresh = dataset.manifest.split, len(log) - old.dataset.manifest.events
    assert (split.validation_events, split.test_events) == pytest.approx((0.2 * fresh, 0.3 * fresh), abs=1)
    warm, scored_from = parent.start(load_config(parent.config_file, {}), dataset)
    assert (warm.first.name, scored_from) == ("model", None)


def test_a_dataset_that_the_old_run_has_seen_whole_is_refused(weeks, tmp_path):
    log, old, _ = weeks
    with pytest.raises(SeqrecError, match=r"no honest metric is left.*--fresh-from 2024"):
        whole_run(log[: len(log) // 2], tmp_path / "run", from_run=old)
    assert not (tmp_path / "run").exists()


def test_without_times_just_the_events_that_were_seen_go_unscored(tmp_path):
    # The short histories were trained on whole; one more event puts their second into validation.
    before = [[1, 2, 3, 4, 5]] * 5 + [[1, 2]] * 3 + [[3, 3]]
    after = [[1, 2, 3, 4, 5, 6]] * 5 + [[1, 2, 3]] * 3 + [[3, 3, 3, 3]]
    options = {"model": "sasrec", "settings": QUICK}
    old = whole_run(as_log(before), tmp_path / "old", **options)
    new = whole_run(as_log(after), tmp_path / "new", from_run=old)
    assert new.metrics["from"]["unscored_events"] == 3
    assert [counts["events"] for counts in new.metrics["counts"].values()] == [6, 9]
    assert seqrec.evaluate(new)["validation"] == new.metrics["validation"]
    original = seqrec.prepare(as_log(after), tmp_path / "data")
    assert new.metrics["protocol"]["dataset_hash"] != original.hash
    # What a model has from its parent counts too.
    inherited = overlap.first_unseen(original, overlap.shared_with(new.dataset, False, original))
    assert sorted(inherited) == [0] * 6 + [2] * 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"settings": {"model.dim": 32}}, "model.dim was 16, not 32"),
        ({"settings": {"model.heads": 4}}, "model.heads was 2, not 4"),
        ({"model": "gru4rec"}, "model.kind was 'transformer', not 'gru4rec'"),
        ({"model": "popular"}, "not trained by gradients"),
    ],
)
def test_a_model_of_another_shape_is_refused(weeks, tmp_path, options, message):
    _, old, dataset = weeks
    with pytest.raises(SeqrecError, match=message):
        train(dataset, tmp_path / "run", from_run=old, **options)
    assert not (tmp_path / "run").exists()


def test_a_run_on_other_items_is_refused(weeks, twins, tmp_path):
    with pytest.raises(SeqrecError, match="knows none of this dataset's items"):
        train(twins[0], tmp_path / "run", from_run=weeks[1])
    assert not (tmp_path / "run").exists()


def test_pretraining_is_skipped_and_a_stopped_start_resumes(rated_run, tmp_path, monkeypatch):
    options = {"from_run": rated_run, "settings": {"train.epochs": 2, "pretrain.train.epochs": 1}}
    unbroken = train(rated_run.dataset, tmp_path / "unbroken", **options)
    assert rated_run.metrics["pretrain"] and unbroken.metrics["pretrain"] is None
    first = unbroken.metrics["epochs"][0]["validation"]
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(Validation, "scores", Mock(side_effect=[first, KeyboardInterrupt]))
        train(rated_run.dataset, tmp_path / "run", **options)
    resumed = train(rated_run.dataset, tmp_path / "run", **options)
    assert resumed.metrics["resumed_from_step"] and resumed.metrics["test"] == unbroken.metrics["test"]
