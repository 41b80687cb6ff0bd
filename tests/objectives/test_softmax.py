import numpy as np
import pytest
import torch

from seqrec.objectives import softmax
from seqrec.objectives.negatives import Sampler
from seqrec.objectives.softmax import Rivals, softmax_loss


def both_ways(device, scale=1.0, dtype=torch.float32, queries=150):
    """The loss, entropy and gradients from the sweep, and from the whole matrix in fp64."""
    torch.manual_seed(0)
    inputs = [(scale * torch.randn(size, 8)).to(device).requires_grad_() for size in (queries, queries, 37)]
    weights, log_weights = torch.rand(queries).to(device), torch.randn(37).to(device)
    hidden = (torch.rand(37, queries) < 0.3).to(device)
    hidden[:, :1] = True  # one query has no rival at all

    rivals = Rivals(
        inputs[2], lambda logits, rows: logits.masked_fill_(hidden[:, rows], -torch.inf), log_weights
    )
    loss, entropy = softmax_loss(inputs[0], inputs[1], rivals, weights, dtype)
    fast = loss, entropy, *torch.autograd.grad(3 * loss, inputs)

    query, answer, rival = (tensor.double() for tensor in inputs)
    logits = torch.cat([(query * answer).sum(1, keepdim=True), query @ rival.T], 1)
    corrected = torch.cat([logits[:, :1], (logits[:, 1:] + log_weights).masked_fill(hidden.T, -torch.inf)], 1)
    loss = -(weights * corrected.log_softmax(1)[:, 0]).sum()
    entropy = corrected.logsumexp(1) - (corrected.softmax(1) * logits).sum(1)
    return fast, (loss.float(), entropy.float(), *torch.autograd.grad(3 * loss, inputs))


@pytest.mark.parametrize("scale", [0.1, 1, 8], ids=["flat", "ordinary", "overflowing"])
@pytest.mark.parametrize("threads", [1, 3])
def test_the_sweep_equals_the_whole_matrix(device, scale, threads, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    monkeypatch.setattr(softmax, "MIN_BAND", 4)
    monkeypatch.setattr(softmax, "CPU_TILE", 1)
    monkeypatch.setattr(softmax, "GPU_TILE", 1)
    torch.testing.assert_close(*both_ways(device, scale), rtol=1e-4, atol=2e-5 * max(scale, 1) ** 3)


def test_bf16_stays_within_its_rounding(device):
    for fast, exact in zip(*both_ways(device, dtype=torch.bfloat16), strict=True):
        assert 0 < (fast - exact).norm() < 0.02 * exact.norm()


def test_no_queries_give_a_zero_loss_and_zero_gradients(device):
    (loss, entropy, *_, rivals_grad), _ = both_ways(device, queries=0)
    assert loss == 0
    assert entropy.shape == (0,)
    assert not rivals_grad.any()


def test_a_sample_estimates_the_softmax_denominator_without_bias():
    rng = np.random.default_rng(0)
    counts = rng.zipf(1.5, 500).clip(max=5000)
    terms = counts**0.8 * rng.random(500)
    samples = [Sampler(counts, 40).draw((seed,), np.array([3, 3, *range(100, 200)])) for seed in range(2000)]
    corrected = np.mean([(terms[sample.items] * np.exp(sample.log_weights)).sum() for sample in samples])
    assert corrected == pytest.approx(terms.sum(), rel=0.015)
