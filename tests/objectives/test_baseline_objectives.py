"""The baselines' losses and draws against plain loops."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN
from seqrec.objectives.contrastive import similar_items
from seqrec.objectives.contrastive.augmentations import Operators, augmented
from seqrec.objectives.contrastive.contrast import Hardness, info_nce, k_means
from seqrec.objectives.contrastive.similar_items import SimilarItems
from seqrec.objectives.groups import Groups
from seqrec.objectives.sampled import Negatives
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from tests.helpers import CPU, features, make_learner, one_batch, ragged, random_lists

ITEMS = 40
LISTS = random_lists(30, ITEMS, 2, 12)


def step_of(recipe, changes=None, epoch=1):
    learner = make_learner(ITEMS, changes, recipe=recipe)
    return learner.objectives, learner.view(one_batch(LISTS, learner), (0, 0, 1), epoch)


def futures(step):
    """For each target: its user's items, and those from the target on."""
    positions = step.batch.events - step.batch.histories.offsets[step.owners]
    return [(LISTS[owner], LISTS[owner][at:]) for owner, at in zip(step.owners, positions, strict=True)]


def all_scores(step):
    return step.queries @ step.model.vectors(slice(None)).T


@pytest.mark.parametrize("loss", ["bce", "bpr", "softmax"])
@pytest.mark.parametrize(("shared", "unseen"), [(False, True), (True, True), (True, False)])
def test_sampled_losses(loss, shared, unseen):
    settings = {"loss": loss, "negatives": 6, "horizon": 2, "shared": shared, "unseen": unseen}
    (objective,), step = step_of("sasrecbce", {"objectives.sampled": settings})
    drawn = objective.negatives.draw(step, step.owners, step.batch.following(2)[0])[0]
    expected = 0
    for row, (scores, (own, future)) in enumerate(zip(all_scores(step), futures(step), strict=True)):
        others = scores[
            [item for item in drawn[0 if shared else row] if item not in (own if unseen else future[:2])]
        ]
        for wanted in scores[future[:2]]:
            value = {
                "bce": (1 + 6 / wanted.exp()).log() + (1 + others.exp() / 6).log().sum(),
                "bpr": -(wanted - others).sigmoid().log().sum() / 6,
                "softmax": -torch.cat([wanted[None], others]).log_softmax(0)[0],
            }
            expected += value[loss] / len(future[:2])
    torch.testing.assert_close(objective(step)[loss].total, expected, rtol=1e-4, atol=0)


def test_negatives_are_uniform_over_the_items_that_a_user_lacks():
    _, step = step_of("sasrecbce")
    drawn, valid = Negatives(20_000).draw(step, np.array([3]), np.array([[0]]))
    counts = np.bincount(drawn[valid], minlength=ITEMS)
    assert set(np.flatnonzero(counts == 0)) == set(LISTS[3])
    assert counts[counts > 0] == pytest.approx(20_000 / (ITEMS - len(set(LISTS[3]))), rel=0.2)


def test_soft_labels_are_a_cross_entropy_with_those_labels():
    (objective, _), step = step_of("fenrec", {"objectives.soft_labels.decay": 0.5})
    labels = torch.zeros(step.targets, ITEMS)
    for row, (_, future) in enumerate(futures(step)):
        for ahead, item in enumerate(future[:3]):
            labels[row, item] += 0.5**ahead
    expected = F.cross_entropy(all_scores(step), labels / labels.sum(1, keepdim=True), reduction="sum")
    found, table = objective(step)["soft_labels"].total, step.model.items.weight
    gradients = [torch.autograd.grad(loss, table, retain_graph=True) for loss in (found, expected)]
    torch.testing.assert_close((found, gradients[0]), (expected, gradients[1]), rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("hard", [None, Hardness(mix=0.3, softness=4)])
def test_info_nce(hard):
    torch.manual_seed(0)
    views, noise, labels = (
        torch.randn(10, 6, requires_grad=True),
        torch.randn(4, 6),
        torch.tensor([0, 1, 1, 2, 3]),
    )

    def logit(anchor, other, margin):
        x = anchor @ other / 2
        return x * (torch.tanh(x / 4) + margin) if hard else x

    expected = 0
    for a, anchor in enumerate(views):
        others = [view for v, view in enumerate(views) if labels[v % 5] != labels[a % 5]]
        total = (own := logit(anchor, views[a - 5], 0).exp()) + sum(
            logit(anchor, v, 0.2).exp() for v in others
        )
        for v in others if hard else []:
            mixed = v.norm() * F.normalize(0.7 * v / v.norm() + 0.3 * anchor / anchor.norm(), dim=0)
            total = total + 0.1 * logit(anchor, mixed.detach(), 0.2).exp()
        for v in noise if hard else []:
            total = total + logit(anchor, v, 0.2).exp()
        expected = expected - (own / total).log()
    found = info_nce(views[:5], views[5:], labels[:, None] == labels, 2, hard, noise)
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, views)) for loss in (found, expected)))


def test_k_means_ends_at_the_means_of_its_clusters():
    torch.manual_seed(0)
    points = torch.randn(200, 2) + 30 * torch.arange(4).repeat(50)[:, None]
    centroids = k_means(points, 2, np.random.default_rng(0))
    nearest = torch.cdist(points, centroids).argmin(1)
    torch.testing.assert_close(
        centroids, torch.stack([points[nearest == number].mean(0) for number in (0, 1)])
    )
    assert len(k_means(points[:3], 8, np.random.default_rng(0)).unique(dim=0)) == 3


def test_another_member_of_the_group_is_drawn_uniformly():
    groups, rng = Groups(np.array([2, UNKNOWN, 0, 2, 2, UNKNOWN])), np.random.default_rng(0)
    drawn = Counter(zip(members := np.arange(6).repeat(400), groups.other(members, rng), strict=True))
    assert set(drawn) == {(1, 1), (2, 2), (5, 5), (0, 3), (0, 4), (3, 0), (3, 4), (4, 0), (4, 3)}
    assert min(drawn.values()) > 160


def test_a_same_target_view_is_another_prefix_before_the_same_item():
    (_, objective), step = step_of("duorec", {"objectives.same_target.anchors": 1000})
    own, partners = objective.views(step).pair
    rows = torch.cdist(partners, own, compute_mode="donot_use_mm_for_euclid_dist") < 1e-4
    same = torch.tensor(step.next_items[:, None] == step.next_items)
    assert (rows & same).any(1).all()
    assert rows.diagonal()[same.sum(1) > 1].float().mean() < 0.05  # two prefixes can be equal


@given(
    st.lists(st.integers(1, 20), min_size=1, max_size=6),
    st.sampled_from(list(Operators.model_fields)),
    st.integers(0, 99),
)
def test_each_operator_changes_its_share_and_nothing_else(lengths, name, seed):
    lists = [list(range(length)) for length in lengths]
    operators = Operators(**dict.fromkeys(Operators.model_fields, 0) | {name: 0.4})
    views = augmented(ragged(lists), operators, lambda items: items + 100, np.random.default_rng(seed))
    for items, view in zip(lists, np.split(views.items, views.offsets[1:-1]), strict=True):
        size, moved = int(0.4 * len(items)), np.flatnonzero(view != np.arange(len(view)))
        if name == "crop":
            assert view.tolist() == items[view[0] : view[0] + max(size, 1)]
        elif name == "insert":
            added = np.flatnonzero(view >= 100)
            assert (len(added), view[view < 100].tolist()) == (max(size, 1), items)
            assert (view[added] == view[added + 1] + 100).all()
        elif name == "reorder":
            assert sorted(view) == items and (not len(moved) or np.ptp(moved) < size)
        else:
            assert (len(view), len(moved)) == (len(items), max(size, name == "substitute"))
            assert (view[moved] == (UNKNOWN if name == "mask" else moved + 100)).all()


def test_the_most_similar_item(monkeypatch):
    monkeypatch.setattr(similar_items, "ROWS_AT_ONCE", 7)
    _, step = step_of("coserec")
    users = [{user for user, items in enumerate(LISTS) if item in items} for item in range(ITEMS)]

    def similarity(i, j):
        shared = sum(1 / math.log(1 + len(set(LISTS[user]))) for user in users[i] & users[j])
        return shared / math.sqrt(len(users[i]) * len(users[j]) or 1) * (i != j)

    items = np.array(LISTS[0] + LISTS[1])
    similar = SimilarItems(step.counts)
    by_users = similar(step, items)
    for item, found in zip(items, by_users, strict=True):
        assert similarity(item, found) == pytest.approx(max(similarity(item, j) for j in range(ITEMS)))
    similar.learn(step.model)
    table, either = step.model.items.weight, similar(step_of("coserec")[1], items)
    by_vectors = (table @ table.T).fill_diagonal_(-99).argmax(1).numpy()[items]
    assert ((either == by_users) | (either == by_vectors)).all() and (either != by_users).any()


def test_a_view_is_contrasted_with_the_nearest_centroid():
    (_, objective), step = step_of("icsrec", {"objectives.same_target.clusters": 5})
    objective.begin_epoch(iter([step]))
    expected = 0
    for view in objective.views(step).pair:
        nearest = torch.cdist(view, objective.centroids).argmin(1)
        expected += info_nce(
            view,
            F.normalize(objective.centroids)[nearest],
            nearest[:, None] == nearest,
            objective.config.temperature,
        )
    assert len(nearest.unique()) > 1
    torch.testing.assert_close(objective(step)["same_target_intent"].total, expected)


def test_distillation_draws_a_state_to_those_of_the_users_with_the_nearest_text():
    (_, objective), step = step_of("llmesr", {"objectives.distillation": {"anchors": 99, "neighbours": 3}})
    users = F.normalize(torch.stack([torch.tensor(objective.text[items]).mean(0) for items in LISTS]))
    nearest = (users @ users.T).fill_diagonal_(-2).topk(3).indices
    own, whole = (
        step.model.encode(Batch.whole(ragged([items[:end] for items in LISTS]))) for end in (-1, None)
    )
    expected = (own - whole[nearest].mean(1)).square().mean(1).sum()
    torch.testing.assert_close(objective(step)["distillation"].total, expected, rtol=1e-4, atol=0)


def test_lrds_relation_losses():
    (_, objective), step = step_of("lrd")
    model, rng = step.model, step.random("relations")
    e, w, text = model.items.weight, model.relations, objective.guess(slice(None))
    strangers, heads = rng.integers(ITEMS, size=step.targets), rng.integers(ITEMS, size=step.targets)
    known = latent = 0
    for field, groups in enumerate(objective.by_value):
        for head, tail, stranger in zip(heads, groups.other(heads, rng), strangers, strict=True):
            if (value := model.item_values[head, field]) != UNKNOWN:
                assert model.item_values[tail, field] == value
                key = e[head] * (w[1 + field] + model.values.weight[value])
                known -= (key @ e[tail] - key @ e[stranger]).sigmoid().log() / 2
    for (own, future), stranger in zip(futures(step), strangers, strict=True):
        history, y = own[: -len(future)][-model.config.recent :], future[0]
        q = (text[history, : len(w)] + text[y, len(w) :]).softmax(1)
        fit, unfit = (q * ((e[i] * e[y]) @ w.T + e[i] @ w.T + w @ e[y]) for i in (history, stranger))
        latent += -(fit - unfit).sigmoid().mean(0)[1:].log().mean() - 0.1 * (q * q.log()).mean()
    found = [term.total for term in objective(step).values()]
    torch.testing.assert_close(found, [known, latent], rtol=1e-4, atol=0)


def test_s3recs_attribute_and_segment_losses(monkeypatch):
    learner = make_learner(ITEMS, recipe="s3rec", stage=0)
    (objective,), step = learner.objectives, learner.view(one_batch(LISTS, learner), (0, 0, 1), 1)
    reads, read = [], step.model.read
    monkeypatch.setattr(
        step.model, "read", lambda batch: reads.append((batch.histories.items, read(batch))) or reads[-1][1]
    )
    terms, puzzle = objective(step), objective.puzzle(step)
    (_, states), (rest, context), (run, own), (foreign, other) = reads
    has = torch.tensor(objective.attributes[puzzle.whole.items][:, :, None] == np.arange(5)).any(1).float()
    for name, rows in {"seen": ~puzzle.hidden, "hidden": puzzle.hidden}.items():
        logits = objective.attribute_vectors(getattr(objective, f"{name}_head")(states[rows]))
        expected = F.binary_cross_entropy_with_logits(logits, has[rows], reduction="sum")
        torch.testing.assert_close(terms[f"{name}_attributes"].total, expected, rtol=1e-4, atol=0)
    assert (np.maximum(rest, run) == puzzle.whole.items).all()
    assert ((rest == UNKNOWN) == (run != UNKNOWN)).all() and ((foreign == UNKNOWN) == (run == UNKNOWN)).all()
    margins = (objective.segment_head(context) * (own - other)).sum(1)
    torch.testing.assert_close(terms["segments"].total, -F.logsigmoid(margins).sum())


@pytest.mark.parametrize(
    ("recipe", "weights"),
    [
        (
            "s3rec",
            {"pretrain.objectives.pretext": {"segments": 0, "seen_attributes": 0, "hidden_attributes": 0}},
        ),
        ("lrd", {"objectives.relations": {"known": 0, "latent": 0}}),
        ("coserec", {"objectives.augmented.weight": 0}),
    ],
)
def test_a_loss_can_be_given_no_weight(recipe, weights):
    learner = make_learner(ITEMS, weights, recipe=recipe, stage=0)
    assert sum(term.weight > 0 for term in learner.step(one_batch(LISTS, learner), 1).values()) == 1


def test_cloze_hides_what_it_asks_for():
    (objective,), step = step_of("bert4rec", {"objectives.cloze": {"mask": 0.3, "last": 1}})
    puzzle = objective.puzzle(step)
    assert puzzle.hidden[puzzle.whole.offsets[1:] - 1].all()
    states = puzzle.states(step, puzzle.hidden)
    logits = step.model.queries(states) @ step.model.vectors(slice(None)).T
    expected = F.cross_entropy(logits, torch.tensor(puzzle.whole.items[puzzle.hidden]), reduction="sum")
    torch.testing.assert_close(objective(step)["cloze"].total, expected)
    puzzle.whole.items[puzzle.hidden] = 0
    assert puzzle.states(step, puzzle.hidden).equal(states)


@pytest.mark.parametrize(
    "recipe", ["caser", "bert4rec", "iclrec", "fenrec", "llmesr+uf", "lrd", "hstu", "bsarec"]
)
def test_a_step_reads_nothing_back_from_the_device(recipe):
    learner = make_learner(ITEMS, None, Runtime(torch.device("meta")), recipe)
    learner.backward(one_batch(LISTS, learner), 1, 20)
    assert all(weight.grad.is_meta for weight in learner.network.parameters())


@pytest.mark.parametrize(("balanced", "bias_gradient"), [(True, 0), (False, 31.5)])
def test_bce_starts_without_a_pull_on_all_scores_alike(balanced, bias_gradient):
    settings = {"loss": "bce", "negatives": 64, "shared": True, "unseen": False, "balanced": balanced}
    (objective,), step = step_of("caser", {"objectives.sampled": settings | {"horizon": 1}})
    table = step.model.outputs.weight
    table.data.zero_()
    objective(step)["bce"].total.backward()
    assert table.grad[:, -1].sum() / step.targets == pytest.approx(bias_gradient, rel=0.05, abs=0.05)


def test_s3recs_attributes_start_at_their_frequencies():
    facts = Facts(np.arange(1, ITEMS + 1), 50, None, features(ITEMS))
    (objective,) = Learner(load_config("s3rec", {}).pretrain, facts, 0, Runtime(CPU)).objectives
    has = (facts.features["attributes"][:, :, None] == np.arange(5)).any(1)
    expected = np.average(has, 0, facts.counts)
    assert objective.attribute_vectors.bias.sigmoid().tolist() == pytest.approx(expected, abs=0.002)


def test_a_shortened_window_may_end_at_any_of_its_targets():
    (objective,), step = step_of("bert4rec", {"objectives.cloze.shorten": 1})
    windows, seen = step.batch, set()
    for number in range(200):
        whole = objective.puzzle(replace(step, seed=(0, 0, number))).whole
        seen |= set(enumerate(windows.start + whole.lengths - 1))
    assert seen == {
        (row, at) for row in range(len(windows)) for at in range(windows.first[row], windows.stop[row])
    }
