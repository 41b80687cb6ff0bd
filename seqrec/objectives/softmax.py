"""Softmax cross-entropy, its entropy and its gradients in one sweep, without holding all the logits."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import functional as F

LOG2_E = math.log2(math.e)
CPU_TILE = 800_000
"""Logits held at once by each CPU thread: few enough to stay in cache through the three products."""
GPU_TILE = 1 << 27
MIN_TILE_QUERIES = 64
MIN_BAND = 256


@dataclass(frozen=True)
class Rivals:
    """What each query's answer competes with."""

    vectors: torch.Tensor  # (C, D)
    hide: Callable[[torch.Tensor, slice], object]
    """In the logits (C, n) of a range of queries, sets to -inf the rivals that do not count for each.

    That must include the query's own answer, if it is among the rivals.
    """
    log_weights: torch.Tensor | None = None
    """(C,) The log of how many times each rival counts."""


def softmax_loss(
    queries: torch.Tensor,
    answers: torch.Tensor,
    rivals: Rivals,
    weights: torch.Tensor | None = None,
    dtype: torch.dtype = torch.float32,
) -> tuple[torch.Tensor, torch.Tensor]:
    """The weighted sum of N cross-entropies, and the entropy (N,) of each softmax in nats, detached.

    Query i (N, D) should score answer i (N, D) above its rivals; scores are dot products. The
    products with the rivals are made in `dtype`, all else in fp32.
    """
    if weights is None:
        weights = torch.ones(len(queries), device=queries.device)
    with torch.autocast("cuda", enabled=False):
        return _SoftmaxLoss.apply(queries.float(), answers, rivals.vectors, rivals, weights, dtype)


class _SoftmaxLoss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        queries: torch.Tensor,
        answers: torch.Tensor,
        vectors: torch.Tensor,
        rivals: Rivals,
        weights: torch.Tensor,
        dtype: torch.dtype,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        own = (queries * answers).sum(1)
        # Subtracting the largest logit costs two more passes and is rarely needed, so a CPU first tries
        # without. A GPU would have to stop and wait to learn whether that worked.
        for shifted in (False, True) if queries.is_cpu else (True,):
            log_total, expected, vectors_grad = _sweep(queries, own, rivals, weights, dtype, shifted)
            if shifted or bool((log_total.abs() < 50).all()):
                break
        own_probability = (own - log_total).exp()[:, None]
        expected.addcmul_(own_probability, answers)
        entropy = log_total - (queries * expected).sum(1)
        ctx.save_for_backward(
            weights[:, None] * (expected - answers),
            weights[:, None] * (own_probability - 1) * queries,
            vectors_grad,
        )
        ctx.mark_non_differentiable(entropy)
        return (weights * (log_total - own)).sum(), entropy

    @staticmethod
    def backward(ctx: Any, scale: torch.Tensor, _: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        return *(grad * scale for grad in ctx.saved_tensors), None, None, None


def _sweep(
    queries: torch.Tensor,
    own: torch.Tensor,
    rivals: Rivals,
    weights: torch.Tensor,
    dtype: torch.dtype,
    shifted: bool,
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Per query, the log of the softmax's denominator and Σ p·v over its rivals; and the rivals' gradient.

    Logits are in base 2, as `exp2` takes half the time of `exp`. Probabilities are never formed:
    the division by the denominator is applied to the (n, D) side of each product.
    """
    count, size = len(queries), len(rivals.vectors)
    # One band of rivals for each thread: batched products leave a band with the core whose cache has it.
    bands = min(torch.get_num_threads(), size // MIN_BAND + 1) if queries.is_cpu else 1
    padded = size + -size % bands
    vectors = rivals.vectors if padded == size else F.pad(rivals.vectors, (0, 0, 0, padded - size))
    vectors = vectors.to(dtype).unflatten(0, (bands, padded // bands))  # (B, C / B, D)
    room = max((CPU_TILE * bands if queries.is_cpu else GPU_TILE) // max(size, 1), MIN_TILE_QUERIES)
    room -= room % 32
    buffer = vectors.new_empty(padded * min(room, count))
    scaled, own = (queries * LOG2_E).to(dtype), own * LOG2_E
    weighted = queries * weights[:, None]
    bias = None if rivals.log_weights is None else (rivals.log_weights * LOG2_E).to(dtype)[:, None]
    shift, total = torch.zeros_like(own), torch.empty_like(own)
    expected, grad = torch.empty_like(queries), torch.zeros_like(vectors, dtype=queries.dtype)
    for start in range(0, count, room):
        rows = slice(start, min(start + room, count))
        tile = buffer[: padded * (rows.stop - start)].view(padded, -1)  # (C, n)
        banded = tile.unflatten(0, (bands, -1))
        torch.bmm(vectors, scaled[rows].T.expand(bands, -1, -1), out=banded)
        tile[size:] = -torch.inf
        if bias is not None:
            tile[:size] += bias
        rivals.hide(tile[:size], rows)
        if shifted:
            largest = torch.maximum(tile.amax(0), own[rows].to(dtype))
            tile -= largest
            shift[rows] = largest
        tile.exp2_()
        total[rows] = banded.sum(1).float().sum(0) + (own[rows] - shift[rows]).exp2_()
        expected[rows] = (banded.mT @ vectors).float().sum(0)
        pull = (weighted[rows] / total[rows, None]).to(dtype).expand(bands, -1, -1)
        if dtype == grad.dtype:
            grad.baddbmm_(banded, pull)
        else:
            grad += banded @ pull
    return (total.log2() + shift) / LOG2_E, expected / total[:, None], grad.flatten(0, 1)[:size]
