"""Multi-head attention, and the layers that go around it."""

import torch
from torch import nn
from torch.nn import functional as F

from seqrec.models.layers.dropout import Dropout

INIT_STD = 0.02


class Attention(nn.Module):
    def __init__(self, dim: int, heads: int, dropout: float) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = linear(dim, 3 * dim)
        self.merge = linear(dim, dim)
        self.dropout = Dropout(dropout)

    def attend(self, x: torch.Tensor, mask: torch.Tensor, source: torch.Tensor | None = None) -> torch.Tensor:
        """(R, W, D), before `merge`. Keys and values come from `source` if there is one."""
        if source is None:
            qkv = self.qkv(x)
        else:
            weight, bias, dim = self.qkv.weight, self.qkv.bias, x.shape[2]
            qkv = torch.cat(
                [F.linear(x, weight[:dim], bias[:dim]), F.linear(source, weight[dim:], bias[dim:])], 2
            )
        q, k, v = qkv.unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)  # (R, H, W, D/H)
        if x.is_cpu and self.dropout.rate:  # torch's fused CPU attention has no dropout
            logits = torch.add(mask, q @ k.mT, alpha=q.shape[-1] ** -0.5)
            mixed = self.dropout(logits.softmax(-1)) @ v
        else:
            mixed = F.scaled_dot_product_attention(q, k, v, mask.to(q.dtype), self.dropout.rate)
        return mixed.transpose(1, 2).flatten(2)


def at(outputs: torch.Tensor | None, *grids: torch.Tensor) -> list[torch.Tensor]:
    """The cells `outputs` (N, D) of each grid (R, W, D): a last block needs no others after attention."""
    return [cells if outputs is None else cells.flatten(0, 1).index_select(0, outputs) for cells in grids]


def picked(values: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """`values[places]`, whose gradient is quicker to find this way."""
    return values.index_select(0, places.flatten()).view(places.shape)


def normal(*shape: int) -> torch.Tensor:
    return torch.empty(shape).normal_(std=INIT_STD)


def linear(inputs: int, outputs: int, bias: bool = True) -> nn.Linear:
    layer = nn.Linear(inputs, outputs, bias)
    nn.init.normal_(layer.weight, std=INIT_STD)
    if bias:
        nn.init.zeros_(layer.bias)
    return layer
