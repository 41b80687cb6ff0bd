"""The packed encoders against their equations, one history at a time."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from seqrec.data.batch import Batch
from seqrec.data.histories import SECOND, UNKNOWN
from seqrec.models import base
from tests import reference
from tests.helpers import make_learner, random_lists, timed

ITEMS = 30
HISTORIES = timed(random_lists(7, ITEMS, 2, 12))
BATCH = Batch.runs(HISTORIES, 1, HISTORIES.lengths - 1).timed()
ALONE = [BATCH.take([row]).prefixes() for row in range(len(BATCH))]


def model_of(recipe, changes=None):
    return make_learner(ITEMS, changes, recipe=recipe).network.model


def check(model, plain):
    expected = [plain(torch.tensor(prefix.items), row) for row, prefix in enumerate(ALONE)]
    torch.testing.assert_close(model.encode(BATCH), torch.stack(expected), rtol=1e-3, atol=1e-4)


def attention(layer, x, source=None, causal=True):
    q, (_, k, v) = layer.qkv(x).chunk(3, 1)[0], layer.qkv(x if source is None else source).chunk(3, 1)
    q, k, v = (part.unflatten(1, (layer.heads, -1)).transpose(0, 1) for part in (q, k, v))
    return layer.merge(F.scaled_dot_product_attention(q, k, v, is_causal=causal).transpose(0, 1).flatten(1))


def feed_forward(block, x):
    return block.output_norm(x + block.narrow(F.gelu(block.widen(x))))


def stack(model, x, causal=True):
    for block in model.blocks:
        x = feed_forward(block, block.attention_norm(x + attention(block, x, causal=causal)))
    return x[-1]


def test_gru4rec():
    model = model_of("gru4rec")
    check(model, lambda items, _: model.output(model.gru.cell(model.items.weight[items])[0][-1]))


def test_caser():
    model = model_of("caser", {"model.user_weight": 0.5})

    def plain(items, row):
        x = F.pad(model.items.weight[items[-5:]], (0, 0, max(5 - len(items), 0), 0))[None, None]
        vertical = F.conv2d(x, model.vertical.weight[:, None, :, None], model.vertical.bias)[
            0, :, 0
        ].T.flatten()
        horizontal = [
            F.conv2d(x, layer.weight.view(-1, 1, height, 16), layer.bias).relu().amax(2).flatten()
            for height, layer in enumerate(model.horizontal, 1)
        ]
        z = model.output(torch.cat([vertical, *horizontal])).relu()
        return torch.cat([z, 0.5 * model.users.weight[BATCH.owners[row]]])

    check(model, plain)


def test_bert4rec():
    model = model_of("bert4rec")

    def plain(items, _):
        x = F.pad(model.items.weight[items], (0, 0, 0, 1)) + model.positions[: len(items) + 1].flip(0)
        return model.head(stack(model, model.norm(x), causal=False))

    check(model, plain)


def test_bsarec_against_a_fourier_transform_of_the_padded_window():
    model = model_of("bsarec", {"model.filtered": 0.7, "model.cutoff": 5})

    def plain(items, _):
        x = model.norm(model.items.weight[items] + model.positions[: len(items)].flip(0))
        for block in model.blocks:
            spectrum = torch.fft.rfft(F.pad(x, (0, 0, 12 - len(x), 0)), dim=0)
            low = torch.fft.irfft(spectrum[:3], 12, dim=0)[-len(x) :]
            filtered = block.filter_norm(x + low + block.high_gain**2 * (x - low))
            x = feed_forward(block, 0.7 * filtered + 0.3 * block.attention_norm(x + attention(block, x)))
        return x[-1]

    check(model, plain)


def test_esasrec():
    model = model_of("esasrec", {"model.blocks": 2})

    def plain(items, _):
        x = model.items.weight[items] + model.positions[: len(items)]
        for block in model.blocks:
            x = x + block.attention_gate(x).sigmoid() * attention(block, block.attention_norm(x))
            first, third = (block.output_norm(x) @ weight.T for weight in block.widen.weight.chunk(2))
            x = x + block.output_gate(x).sigmoid() * block.narrow(F.silu(first) * third)
        return x[-1]

    check(model, plain)


@pytest.mark.parametrize("times", ["past", "query"])
def test_hstu(times):
    model = model_of("hstu", {"model.times": times})

    def plain(items, row):
        x, size = 4 * model.items.weight[items] + model.positions[: len(items)], len(items)
        then = ALONE[row].timestamps // SECOND
        now = then if times == "past" else [*then[1:], BATCH.query_times[row] // SECOND]
        for block in model.blocks:
            u, v, q, k = F.silu(block.uvqk(F.layer_norm(x, [16], eps=1e-6))).view(size, 4, 2, 8).unbind(1)
            mixed = torch.zeros(size, 2, 8)
            for i, j in zip(*np.tril_indices(size), strict=True):
                bucket = min(int(math.log(max(now[i] - then[j], 1)) / 0.301), 128)
                logit = (q[i] * k[j]).sum(1) + block.by_distance[i - j] + block.by_time[bucket]
                mixed[i] += F.silu(logit)[:, None] * v[j] / 12
            x = x + block.merge(u.flatten(1) * F.layer_norm(mixed.flatten(1), [16], eps=1e-6))
        return x[-1]

    check(model, plain)


def test_llmesr():
    model = model_of("llmesr", {"model.residual": False})

    def plain(items, _):
        e, g = (
            model.norm(view + model.positions[: len(items)])
            for view in model.vectors(slice(None))[items].chunk(2, 1)
        )
        return torch.cat(
            [
                stack(model, attention(model.crossings[0], g, e)),
                stack(model, attention(model.crossings[1], e, g)),
            ]
        )

    check(model, plain)


@pytest.mark.parametrize("layers", [0, 2])
def test_lrd_in_blocks_of_pairs(layers, monkeypatch):
    monkeypatch.setattr(base, "PAIRS_AT_ONCE", 40)
    model = model_of("lrd", {"model.layers": layers, "model.times": "query", "model.recent": 6})
    scores = torch.empty(ITEMS - 3, len(BATCH))
    with torch.no_grad():
        model.score(model.encode(BATCH), slice(3, ITEMS), scores)
    for row, item in zip(range(len(BATCH)), np.resize(np.arange(3, ITEMS), len(BATCH)), strict=True):
        history, candidate = model.items.weight[ALONE[row].items[-6:]], model.items.weight[item]
        history = model.norm(history)
        delta = np.log2((BATCH.query_times[row] - ALONE[row].timestamps[-6:]) / SECOND / 60).clip(0)
        angles = torch.tensor(2 * np.pi * delta[:, None] * np.arange(33) / 64).float()
        decay = (0.5 + torch.cat([angles.cos(), angles.sin()], 1) @ model.decay.weight.T / 66).clamp(0, 1)
        contexts = []
        for r, relation in enumerate(model.relations):
            value = model.item_values[item, r - 1] if 1 <= r <= 2 else UNKNOWN
            key = (relation + (0 if value == UNKNOWN else model.values.weight[value])) * candidate
            contexts.append(((history @ key).softmax(0) * decay[:, r]) @ history)
        c = torch.stack(contexts)
        if not layers:
            c = F.rms_norm(c.mean(0, keepdim=True), c.shape[1:], eps=1e-5)
            c = c + c @ model.mixer.weight
        for _ in range(layers):
            c = model.mixer.norm(c + model.mixer.output(attention(model.mixer, c, causal=False).relu()))
        user = model.config.user_weight * model.users.weight[BATCH.owners[row]]
        expected = (user + c.mean(0)) @ candidate + model.biases.weight[item, 0]
        assert scores[item - 3, row].item() == pytest.approx(expected.item(), abs=1e-3)


def test_text_is_added_to_both_ends_of_the_transformer():
    model, plain = model_of("ufrec", {"model.text": "vectors"}), model_of("ufrec")
    table = model.items.weight + model.items.projection.text @ model.items.projection.map.weight.T
    plain.load_state_dict(model.state_dict() | {"items.weight": table}, strict=False)
    check(model, lambda items, _: reference.encode(plain, items[None])[0, -1])
    torch.testing.assert_close(model.vectors(slice(None)), table)


@pytest.mark.parametrize("recipe", ["hstu", "lrd"])
@pytest.mark.parametrize("times", ["none", "past", "query"])
def test_a_model_reads_the_times_that_it_is_allowed_and_no_others(recipe, times):
    model = model_of(recipe, {"model.times": times})
    slower = replace(BATCH, histories=replace(HISTORIES, timestamps=50 * HISTORIES.timestamps)).timed()
    later = replace(BATCH, query_times=BATCH.query_times + 10**13)
    assert model.encode(slower).equal(model.encode(BATCH)) == (times == "none")
    assert model.encode(later).equal(model.encode(BATCH)) == (times != "query") != model.reads_query_time
