"""S2PNM's baselines against their equations, written out for one user and one item at a time."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqrec import SeqrecError
from seqrec.data.batch import Batch
from seqrec.data.epochs import batches
from seqrec.data.facts import Facts, RatingScale
from seqrec.data.histories import UNKNOWN
from seqrec.evaluation.held_out import HeldOut
from seqrec.evaluation.rating import RatingMeasure
from seqrec.models.factor.span import DAY
from seqrec.models.layers.ratings import Levels
from seqrec.models.layers.running import prefix_sums
from seqrec.objectives.rating.ordinal import ordinal_costs
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import states_of
from seqrec.recipes import load_config
from seqrec.runtime import Runtime
from seqrec.training.learner import Learner
from tests.helpers import CPU, SCALE, one_batch, quick, ragged, random_lists, ratings_for

ITEMS, DIM = 9, 8
LISTS = random_lists(12, ITEMS, 1, 8)
DAYS = [np.sort(np.random.default_rng(user).integers(40, size=len(row))) for user, row in enumerate(LISTS)]
EVENTS = replace(ragged(LISTS, ratings_for(LISTS)), timestamps=np.concatenate(DAYS) * DAY)
ROWS = list(zip(EVENTS.owners, EVENTS.items, EVENTS.ratings.tolist(), np.concatenate(DAYS), strict=True))
FACTS = Facts(np.bincount(EVENTS.items), len(LISTS) + 1, SCALE)
RATERS = ["svdpp", "timesvdpp", "gloma", "mrma", "autorec", "cfnade", "rrn"]


def learner_of(recipe, changes=None, task="rating", events=EVENTS, noise=0.3):
    config = load_config(recipe, quick(recipe) | {"task": task, "model.dim": DIM} | (changes or {}))
    facts = FACTS if task == "rating" else replace(FACTS, scale=None)
    shards = [events.take(slice(5)), events.take(slice(5, None))]
    learner = Learner(config, facts, 0, Runtime(CPU), None, lambda: iter(shards))
    for weight in learner.network.parameters():
        weight.data += noise * torch.randn(weight.shape)
    return learner


def model_of(*arguments, **options):
    return learner_of(*arguments, **options).network.model


def epoch_totals(learner, events=EVENTS, targets=10):
    """Each term summed over an epoch in which nothing is learned."""
    dealt = replace(learner.dealer(), batch_targets=targets, batch_users=1).deal(
        events, np.random.default_rng(0)
    )
    steps = [learner.view(batch, (number,), 1) for number, batch in enumerate(batches(dealt))]
    with torch.no_grad():
        for objective in learner.objectives:
            objective.begin_epoch(iter(steps))
        terms = [learner.network(step)[1] for step in steps]
    return {name: sum(each[name].total.item() for each in terms) for name in terms[0]}


@torch.no_grad()
def check(model, plain):
    """`plain(user, events read, item, day)` is the score of every item after every prefix."""
    batch = Batch.runs(EVENTS, model.first_target, EVENTS.lengths - model.first_target).timed()
    scores = torch.empty(ITEMS, len(batch))
    model.score(states_of(model, batch), slice(0, ITEMS), scores)
    prefixes = zip(batch.owners, batch.lengths, batch.query_times // DAY, strict=True)
    for row, (user, length, day) in enumerate(prefixes):
        item = row % ITEMS
        assert scores[item, row].item() == pytest.approx(float(plain(user, length, item, day)), abs=1e-4)


def rate(user, item):
    return SCALE.mean + user[-1] + item[-1] + user[:-1] @ item[:-1]


def squares(*tables):
    return sum(table.square().sum().item() for table in tables)


@given(st.lists(st.lists(st.integers(0, 9), max_size=5), min_size=1, max_size=5), st.integers(0, 2))
def test_prefix_sums_equal_plain_sums(lengths, spare):
    histories = ragged([[0] * (max(row, default=0) + spare) for row in lengths])
    prefixes = np.array([(owner, n) for owner, row in enumerate(lengths) for n in sorted(row)], int)
    batch, values = Batch(histories, *prefixes.reshape(-1, 2).T), torch.arange(len(histories.items)) ** 2
    expected = [values[end - n : end].sum() for end, n in zip(batch.ends, batch.lengths, strict=True)]
    assert prefix_sums(values[:, None], batch)[:, 0].tolist() == expected


@pytest.mark.parametrize(
    ("low", "high", "count"), [(1, 5, 5), (0.5, 5, 10), (0, 10, 11), (0, 100, 11), (4, 4, 2)]
)
def test_levels_keep_the_mean_of_any_rating(low, high, count):
    levels = Levels(RatingScale(mean=(low + high) / 2, deviation=1, low=low, high=high))
    ratings = np.linspace(low - 1, high + 1, 37)
    assert len(levels) == count
    assert levels.shares(ratings) @ levels.values == pytest.approx(ratings.clip(low, high))


def bag(model, items):
    return torch.cat([model.implicit.weight[items].sum(0) / math.sqrt(len(items) or 1), torch.zeros(1)])


def test_svdpp_trains_on_all_of_a_users_items():
    penalty = {"user": 2, "item": 2, "user_bias": 2, "item_bias": 2, "tables": {"implicit": 3}}
    learner = learner_of("svdpp", {"objectives.penalty": penalty})
    model = learner.network.model
    users, items = model.users.weight.detach(), model.items.weight.detach()
    check(model, lambda u, n, j, _: rate(users[u] + bag(model, LISTS[u][:n]), items[j]))
    errors = sum((r - rate(users[u] + bag(model, LISTS[u]), items[j]).item()) ** 2 for u, j, r, _ in ROWS)
    penalty = 2 * squares(users[:-1], items) + 3 * squares(model.implicit.weight)
    assert epoch_totals(learner) == pytest.approx({"squared_error": errors, "penalty": penalty}, rel=1e-4)


def test_timesvdpp_follows_its_equation_within_and_after_training():
    model = model_of("timesvdpp", {"model.bins": 4})
    first, span = EVENTS.times.min() // DAY, np.ptp(EVENTS.times) // DAY
    days = sorted({(u, day) for u, _, _, day in ROWS})

    def plain(u, n, j, t):
        apart = (t - DAYS[u].mean()) / span
        dev, drift, item = np.sign(apart) * abs(apart) ** 0.4, model.drifts.weight[u], model.items.weight[j]
        day = model.days.weight[days.index((u, t))] if (u, t) in days else torch.zeros(DIM + 2)
        user = model.users.weight[u] + bag(model, LISTS[u][:n]) + dev * drift[:-1] + day[:-1]
        bias = item[-1] + model.bins.weight[j, min(max(math.ceil((t - first) / span * 4) - 1, 0), 3)]
        return (SCALE.mean + user[-1] + bias * (1 + drift[-1] + day[-1]) + user[:-1] @ item[:-1]).item()

    check(model, plain)
    held_out = replace(EVENTS, timestamps=EVENTS.times + 30 * DAY)
    users = HeldOut(held_out, 0 * EVENTS.lengths)
    outcomes = RatingMeasure().outcomes(Ranker(model, FACTS.counts), users, np.empty(0))
    errors = [r - np.clip(plain(u, 0, j, t + 30), 1, 5) for u, j, r, t in ROWS]
    assert outcomes.columns["error_frozen"] == pytest.approx(errors, abs=1e-4)


@torch.no_grad()
def test_gloma_averages_and_trains_the_blocks_that_hold_a_pair():
    learner = learner_of("gloma", {"model.blocks": 3, "model.coverage": 0.6})
    model = learner.network.model

    def blocks(u, j):
        user, item = model.users.weight[u], model.items.weight[j]
        local = user + model.local_users.weight[u].view(3, -1), item + model.local_items.weight[j].view(3, -1)
        return user, item, zip(*local, model.user_blocks[u], model.item_blocks[j], strict=True)

    def frequency(rating, side=0, index=None):
        return np.mean([row[2] == rating for row in ROWS if index in (None, row[side])])

    def plain(u, n, j, _):
        user, item, local = blocks(u, j)
        found = [rate((p + user) / 2, (q + item) / 2).item() for p, q, *inside in local if all(inside)]
        levels = np.clip(np.round(found), 1, 5)
        weights = [1 + 0.6 * frequency(level, 0, u) + 0.7 * frequency(level, 1, j) for level in levels]
        return np.average(found, weights=weights) if found else rate(user, item)

    check(model, plain)
    total = 0
    for u, j, r, _ in ROWS:
        user, item, local = blocks(u, j)
        for p, q, has_user, has_item in local:
            own, of_user, of_item = ((r - rate(*pair)) ** 2 for pair in [(p, q), (p, item), (user, q)])
            if has_user and has_item:
                total += (1 + 0.4 * frequency(r)) * (1.5 * own + 0.5 * of_user + 0.5 * of_item)
            else:
                total += 3 * has_user * of_user + 0.8 * has_item * of_item
    assert epoch_totals(learner)["local_error"] == pytest.approx(float(total) / 3, rel=1e-4)


@torch.no_grad()
def test_mrma_weighs_members_of_rising_rank():
    learner = learner_of("mrma", {"model.members": 2})
    model = learner.network.model

    def members(u, j):
        weights = model.user_weights.weight[u].exp() * model.item_weights.weight[j].exp()
        columns = [[*range(4), -1], [*range(4, 12), -1]]
        found = [rate(model.users.weight[u, own], model.items.weight[j, own]) for own in columns]
        return torch.stack(found), weights / weights.sum()

    check(model, lambda u, n, j, _: torch.dot(*members(u, j)))
    errors = sum(((r - members(u, j)[0]) ** 2 @ members(u, j)[1]).item() for u, j, r, _ in ROWS)
    prior = model.user_weights.weight[:-1].abs().sum() + model.item_weights.weight.abs().sum()
    totals = epoch_totals(learner)
    assert (totals["mixture_error"], totals["prior"]) == pytest.approx((errors, prior.item()), rel=1e-4)


@torch.no_grad()
def test_an_epoch_of_autorec_reconstructs_every_rating_once():
    penalty = dict.fromkeys(["user", "item", "user_bias", "item_bias"], 2)
    learner = learner_of("autorec", {"objectives.reconstruction": penalty})
    model = learner.network.model

    def plain(u, n, j, _):
        inputs = sum(
            (r - SCALE.mean) / SCALE.deviation * model.encoder.weight[v] for v, i, r, _ in ROWS if i == j
        )
        return rate(
            model.users.weight[u], torch.cat([(inputs + model.hidden_bias).sigmoid(), model.items.weight[j]])
        )

    check(model, plain)
    errors = sum((r - plain(u, 0, j, 0).item()) ** 2 for u, j, r, _ in ROWS)
    penalty = 2 * squares(model.users.weight[:-1], model.encoder.weight[:-1], model.items.weight)
    assert epoch_totals(learner) == pytest.approx({"squared_error": errors, "penalty": penalty}, rel=1e-4)


def test_cfnade_predicts_the_mean_level():
    model = model_of("cfnade")

    def plain(u, n, j, _):
        rated = [(i, int(r)) for v, i, r, _ in ROWS if v == u][:n]
        inputs = sum((model.inputs.weight[i].view(5, DIM) + model.shared_inputs)[:r].sum(0) for i, r in rated)
        hidden = (model.hidden_bias + inputs / math.sqrt(n or 1)).tanh()
        terms = (model.outputs.weight[j].view(5, DIM) + model.shared_outputs) @ hidden
        return (terms + model.items.weight[j] + model.shared_biases).cumsum(0).softmax(0) @ torch.arange(
            1.0, 6
        )

    check(model, plain)


@torch.no_grad()
def test_cfnade_pays_for_the_rest_of_a_history_as_for_all_of_it():
    learner = learner_of("cfnade", {"objectives.ordinal.share": 0})
    model, pair = learner.network.model, ragged([[1, 2]], [[5, 2]])
    (batch,) = batches(learner.dealer().deal(pair, np.random.default_rng(0)))

    def cost(given, item, rating):
        return (
            -model.logits(model.encode(Batch.whole(given)), np.array([[item]]))
            .log_softmax(0)[rating - 1]
            .item()
        )

    splits = [
        cost(ragged([[]]), 1, 5) + cost(ragged([[]]), 2, 2),
        2 * cost(ragged([[1]], [[5]]), 2, 2),
        2 * cost(ragged([[2]], [[2]]), 1, 5),
    ]
    found = [learner.network(learner.view(batch, (n,), 1))[1]["ordinal"].total.item() for n in range(30)]
    assert sorted(set(found)) == pytest.approx(sorted(splits), rel=1e-5)


def test_the_ordinal_cost_ranks_the_levels_outwards():
    p = torch.tensor([0.1, 0.2, 0.3, 0.4])
    second = (0.2 / 0.3) * (0.2 / 0.9) * (0.3 / 0.7)
    assert ordinal_costs(p.log()[:, None])[1].item() == pytest.approx(-math.log(second))


@torch.no_grad()
def test_rrn_reads_a_frozen_history_once_for_all_its_held_out_events():
    model, histories = learner_of("rrn", {}).network.model, ragged([[1, 2] * 50], [[3.0, 4.0] * 50])
    histories, read = replace(histories, timestamps=np.zeros(100, np.int64)), []
    model.item_inputs.register_forward_hook(lambda _, items, __: read.append(len(items[0])))
    frozen = Batch(histories, np.zeros(40, np.int64), np.full(40, 60), np.full(40, 10_000 * DAY))
    torch.testing.assert_close(model.encode(frozen), model.encode(frozen.take([0])).expand(40, -1))
    assert read == [60, 60]


@torch.no_grad()
def test_rrn_predicts_each_rating_from_earlier_steps_on_both_sides():
    learner = learner_of("rrn", {"model.steps": 5})
    model = learner.network.model
    rows = [(u, j, r, int(model.span.steps(day * DAY, 5))) for u, j, r, day in ROWS]

    def state(side, index, before):
        timeline = (model.user_timeline, model.item_timeline)[side]
        inputs, own = (
            (model.item_inputs, model.user_inputs)[side],
            [row for row in rows if row[side] == index],
        )
        steps, hidden = sorted({row[3] for row in own if row[3] < before}), None
        for number, step in enumerate(steps):
            rated = [
                (row[1 - side], (row[2] - SCALE.mean) / SCALE.deviation) for row in own if row[3] == step
            ]
            x = (
                sum(torch.cat([inputs.weight[i], z * inputs.weight[i], torch.tensor([z])]) for i, z in rated)
                / len(rated) ** 0.5
            )
            clock = torch.tensor([number == 0, step / 5, steps[max(number - 1, 0)] / 5])
            hidden = timeline.gru.cell(torch.cat([x, clock])[None], hidden)[1]
        return timeline.output(hidden[0]) if steps else torch.zeros(model.config.dynamic + 1)

    def plain(u, j, user_step, item_step):
        moving = rate(state(0, u, user_step), state(1, j, item_step)) - SCALE.mean
        return (rate(model.users.weight[u], model.items.weight[j]) + moving).item()

    check(model, lambda u, n, j, day: plain(u, j, model.span.steps(day * DAY, 5), 5))
    errors, totals = sum((r - plain(u, j, step, step)) ** 2 for u, j, r, step in rows), epoch_totals(learner)
    assert (totals["user_side"], totals["item_side"]) == pytest.approx((errors, errors), rel=1e-4)

    untimed = Batch.runs(EVENTS, 0, EVENTS.lengths)  # some of these end within a step
    torch.testing.assert_close(model.encode(untimed), model.encode(Batch.whole(untimed.prefixes())))
    assert not model.user_states(replace(untimed, query_times=np.full(len(untimed), -DAY))).any()
    assert not torch.equal(*model.user_states(Batch.whole(ragged([[1], [2]]))))  # without ratings or times


@pytest.mark.parametrize("recipe", ["autorec", "rrn"])
def test_columns_are_summarised_once_for_each_set_of_weights_and_are_not_saved(recipe, monkeypatch):
    monkeypatch.setattr("seqrec.models.factor.columns.EVENTS_AT_ONCE", 16)
    learner, items = learner_of(recipe), np.arange(ITEMS)
    model, loaded = learner.network.model, learner.stage.model.build(FACTS).eval()
    for number, batch in enumerate(
        batches(learner.dealer().deal(EVENTS.take(slice(6)), np.random.default_rng(0))), 1
    ):
        before = model.vectors(slice(None)).detach()
        learner.step(batch, number)
    loaded.load_state_dict(model.state_dict())
    torch.testing.assert_close(loaded.vectors(items), model.vectors(items))
    monkeypatch.setattr(model, "summary", None)
    assert not model.vectors(slice(None)).equal(before)
    assert all(len(EVENTS.items) not in tensor.shape for tensor in model.state_dict().values())


def test_neumf_adds_a_product_and_an_mlp():
    model = model_of("neumf", {"model.layers": [4, 3]}, "ranking")

    def plain(u, n, j, _):
        (p, deep_p, b_u), (q, deep_q, b_j) = (
            row.split([DIM, 4, 1]) for row in (model.users.weight[u], model.items.weight[j])
        )
        first = torch.cat([model.from_user.weight, model.from_item.weight], 1) @ torch.cat([deep_p, deep_q])
        deep = model.layers[1](model.layers[0]((first + model.from_user.bias).relu()).relu())
        return model.product @ (p * q) + deep + b_u + b_j

    check(model, plain)


@pytest.mark.parametrize("memory", ["items", "features"])
def test_rum_reads_its_memory_for_each_candidate(memory):
    model = model_of("rum", {"model.memory": memory, "model.slots": 3}, "ranking")
    e = model.items.weight[:, :-1]

    def plain(u, n, j, _):
        slots = keys = e[LISTS[u][:n][-3:]]
        if memory == "features":
            slots, keys = torch.zeros(3, DIM), model.keys.weight
            for i in LISTS[u][:n]:
                z = (keys @ e[i]).softmax(0)[:, None]
                slots = slots * (1 - z * model.erase(e[i]).sigmoid()) + z * model.add(e[i]).tanh()
        read = (keys @ e[j]).softmax(0) @ slots
        return (
            rate(model.users.weight[u], model.items.weight[j]) - SCALE.mean + model.config.alpha * read @ e[j]
        )

    check(model, plain)


def test_every_weight_of_rum_has_a_gradient_on_the_shortest_histories():
    learner = learner_of("rum", {"model.memory": "features"}, "ranking")
    learner.backward(one_batch([[1, 2], [3]], learner), 1)
    assert all(weight.grad is not None for weight in learner.network.parameters())


def test_shan_attends_twice():
    model = model_of("shan", task="ranking")

    def plain(u, n, j, _):
        user, history = model.users.weight[u], model.items.weight[LISTS[u][:n], :-1]

        def attend(layer, vectors):
            return (layer(vectors).relu() @ user[:-1]).softmax(0) @ vectors

        long = [attend(model.long, history[:-2])] if n > 2 else []
        state = attend(model.short, torch.stack([*long, *history[-2:]]))
        return rate(torch.cat([state, user[-1:]]), model.items.weight[j]) - SCALE.mean

    check(model, plain)


@pytest.mark.parametrize("recipe", RATERS)
def test_unrated_events_and_unknown_users_and_items_have_their_fallbacks(recipe):
    events = replace(EVENTS, ratings=np.where(EVENTS.items % 3, EVENTS.ratings, np.nan).astype(np.float32))
    learner = learner_of(recipe, events=events, noise=0)
    assert np.isfinite(list(epoch_totals(learner, events).values())).all()
    for number, batch in enumerate(batches(learner.dealer().deal(events, np.random.default_rng(0))), 1):
        learner.step(batch, number)
    model = learner.network.model
    strangers = replace(ragged([[], []]), users=np.array([UNKNOWN, len(LISTS)]))  # the second has no event
    with torch.no_grad():
        scores = model.score_sets(states_of(model, Batch.whole(strangers)), np.array([[UNKNOWN, 1, 2]]))
    assert scores[0].equal(scores[1])
    assert scores[0, 0].item() == pytest.approx(SCALE.mean, abs=0.2 if recipe == "cfnade" else 1e-6)
    if recipe not in ("cfnade", "timesvdpp", "rrn"):  # those have further biases
        torch.testing.assert_close(scores[0, 1:], SCALE.mean + model.items.weight[1:3, -1])
        of_user = model.score_pairs(states_of(model, Batch.whole(ragged([[]]))), np.array([UNKNOWN]))
        torch.testing.assert_close(of_user[0], SCALE.mean + model.users.weight[0, -1])


@pytest.mark.parametrize(
    ("recipe", "changes", "message"),
    [
        ("svdpp", {"objectives.penalty.tables.days": 1}, "names 'days', and the svdpp model has implicit"),
        ("svdpp", {"task": "ranking", "objectives.whole_history_error": {}}, "not for --task ranking"),
        ("rrn", {"objectives.squared_error": {}}, "would read the ratings that it is to predict"),
        ("biasedmf", {"objectives.ordinal": {}}, "only for the cfnade model"),
    ],
)
def test_parts_that_do_not_fit_are_refused(recipe, changes, message):
    with pytest.raises(SeqrecError, match=message):
        load_config(recipe, {"task": "rating"} | changes)
