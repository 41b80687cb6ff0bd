"""Several dot products for each pair of a state and an item."""

import torch


def products(states: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    """(N, K, G): G dot products of (N, G, D) with each of K items, (N, K, G, D) or (1, K, G, D).

    Either side may have one vector for all G.
    """
    if len(vectors) == 1:
        return torch.einsum("ngd,kgd->nkg", states, vectors[0])
    return (states[:, None] * vectors).sum(3)


def matches(slots: torch.Tensor, vectors: torch.Tensor) -> torch.Tensor:
    """(N, H, K): all dot products of (N, H, D) with (N, K, D), or with (1, K, D) in one large product."""
    return slots.contiguous() @ (vectors[0].T if len(vectors) == 1 else vectors.mT)
