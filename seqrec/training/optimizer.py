"""AdamW: fused for dense parameters, and row by row for tables of which a step touches few rows."""

from collections.abc import Sequence

import torch
from torch import nn
from torch.optim.adamw import adamw

from seqrec.config import TrainConfig
from seqrec.runtime import Runtime


class DenseAdamW(nn.Module):
    """Its state is in buffers, so a checkpoint holds plain tensors. Biases and norms are not decayed.

    It calls torch's functional AdamW, as the `Optimizer` classes import the compiler, which takes seconds.
    """

    def __init__(
        self, parameters: list[nn.Parameter], config: TrainConfig, tables: Sequence[nn.Parameter] = ()
    ) -> None:
        """Those that are `tables` move faster by `config.table_rate`, but decay no faster."""
        super().__init__()
        self.config = config
        self.groups: dict[tuple[float, float], list[tuple[torch.Tensor, ...]]] = {}
        for number, parameter in enumerate(parameters):
            state = torch.zeros_like(parameter), torch.zeros_like(parameter), parameter.new_zeros(())
            for name, tensor in zip(("mean", "square", "steps"), state, strict=True):
                self.register_buffer(f"{name}{number}", tensor)
            decay = config.weight_decay if parameter.dim() > 1 else 0.0
            speed = config.table_rate if any(parameter is table for table in tables) else 1.0
            self.groups.setdefault((decay, speed), []).append((parameter, *state))

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        for (decay, speed), group in self.groups.items():
            parameters, means, squares, steps = map(list, zip(*group, strict=True))
            grads = [parameter.grad for parameter in parameters]
            adamw(
                parameters, grads, means, squares, [], steps,
                fused=True, amsgrad=False, maximize=False, lr=rate * speed, weight_decay=decay / speed,
                beta1=self.config.beta1, beta2=self.config.beta2, eps=self.config.epsilon,
            )  # fmt: skip
            for parameter in parameters:
                parameter.grad = None


class SparseAdamW(nn.Module):
    """Updates only the rows that have a gradient, and keeps two numbers a row instead of two copies.

    A row takes at once the whole move that momentum would spread over later steps, and catches up
    on the decay of the steps that it missed, so the dense optimiser's settings carry over.
    """

    square: torch.Tensor
    touched: torch.Tensor

    def __init__(self, table: nn.Parameter, config: TrainConfig, runtime: Runtime) -> None:
        super().__init__()
        self.table, self.config, self.runtime = table.detach(), config, runtime
        self.source = [table]  # in a list, so that it is not registered as state
        self.register_buffer("square", table.new_zeros(len(table), 1))
        self.register_buffer("touched", table.new_zeros(len(table), 1, dtype=torch.int64))

    def take_gradient(self) -> tuple[torch.Tensor, torch.Tensor]:
        """The distinct rows with a gradient on any worker, and that gradient averaged over the workers."""
        (table,) = self.source
        assert table.grad is not None
        rows, grad = _sum_by_row(table.grad._indices()[0], table.grad._values())
        table.grad = None
        if self.runtime.world > 1:
            rows, grad = _sum_by_row(
                self.runtime.gather(rows), self.runtime.gather(grad / self.runtime.world)
            )
        return rows, grad

    @torch.no_grad()
    def step(self, number: int, rate: float) -> None:
        rows, grad = self.take_gradient()
        elapsed, beta = number - self.touched[rows], self.config.beta2
        square = self.square[rows] * beta**elapsed + (1 - beta) * grad.square().mean(1, keepdim=True)
        move = -rate * self.config.table_rate / ((square / (1 - beta**number)).sqrt() + self.config.epsilon)
        kept = (1 - rate * self.config.weight_decay) ** elapsed
        self.table.index_copy_(0, rows, self.table.index_select(0, rows).mul_(kept).addcmul_(grad, move))
        self.square[rows], self.touched[rows] = square, number


def _sum_by_row(rows: torch.Tensor, values: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    distinct, places = rows.unique(return_inverse=True)
    return distinct, values.new_zeros(len(distinct), values.shape[1]).index_add_(0, places, values)
