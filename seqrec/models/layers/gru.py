"""A GRU over ragged histories, with no padding."""

from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn.utils.rnn import PackedSequence

from seqrec.data.histories import UNKNOWN, Histories, offsets_of, ranges
from seqrec.devices import upload


class RaggedGRU(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.cell = nn.GRU(inputs, width)
        for gate in range(3):
            rows = slice(gate * width, (gate + 1) * width)
            nn.init.xavier_uniform_(self.cell.get_parameter("weight_ih_l0")[rows])
            nn.init.orthogonal_(self.cell.get_parameter("weight_hh_l0")[rows])
        for name in ("bias_ih_l0", "bias_hh_l0"):
            nn.init.zeros_(self.cell.get_parameter(name))

    def forward(self, x: torch.Tensor, lengths: np.ndarray) -> torch.Tensor:
        """The hidden state after each event, (T, H), of histories laid end to end in x, (T, I). T > 0."""
        # Step-major order with the longest history first: those still running at a step are its first rows.
        positions = ranges(0, lengths)
        active = np.bincount(positions)
        seats = np.argsort(np.argsort(-lengths, kind="stable"))
        places = offsets_of(active)[positions] + np.repeat(seats, lengths)
        order = np.empty_like(places)
        order[places] = np.arange(len(places))
        x = x.index_select(0, upload(order, x.device))
        if x.is_cpu:
            input_weight, weight, input_bias, bias = self.cell.parameters()
            hidden = _Recurrence.apply(
                nn.functional.linear(x, input_weight, input_bias), weight, bias, active
            )
        else:
            self.cell.flatten_parameters()  # a copy of the model has lost cuDNN's layout
            with torch.autocast("cuda", enabled=False), torch.backends.cudnn.flags(True, allow_tf32=False):
                hidden = self.cell(PackedSequence(x.float(), torch.from_numpy(active)))[0].data
        return hidden.index_select(0, upload(places, x.device))

    def one(self, x: torch.Tensor) -> torch.Tensor:
        """`forward` for a single history, as ONNX's own GRU operator. Only an export can run it."""
        width = self.cell.hidden_size
        gates = [1, 0, 2]  # ONNX has the update gate before the reset gate
        input_weight, weight, *biases = (
            part.unflatten(0, (3, -1))[gates].flatten(0, 1)[None] for part in self.cell.parameters()
        )
        return torch.onnx.ops.symbolic(
            "GRU",
            [x[:, None], input_weight, weight, torch.cat(biases, 1)],
            {"hidden_size": width, "linear_before_reset": 1},
            dtype=x.dtype,
            shape=[x.shape[0], 1, 1, width],
        )[:, 0, 0]


def with_spare_event(histories: Histories) -> Histories:
    """Never without an event, so that every parameter has a gradient on a worker with nothing to do."""
    if len(histories.items):
        return histories
    return Histories(np.array([UNKNOWN]), np.array([0, 1]), histories.users)


class _Recurrence(torch.autograd.Function):
    """torch's GRU on a CPU makes a weight gradient at every step. This one does so once."""

    @staticmethod
    def forward(
        ctx: Any, inputs: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor, active: np.ndarray
    ) -> torch.Tensor:
        width, sizes = weight.shape[1], active.tolist()
        recurrent = bias.repeat(len(inputs), 1)  # (T, 3H): reset, update, candidate
        recurrent[:, : 2 * width] += inputs[:, : 2 * width]
        gates, (reset, update, carried) = recurrent[:, : 2 * width], recurrent.chunk(3, 1)
        candidate = inputs[:, 2 * width :].clone(memory_format=torch.contiguous_format)
        hidden = torch.empty_like(candidate)
        h, transposed = hidden.new_zeros(sizes[0], width), weight.T.contiguous()
        steps = (part.split(sizes) for part in (recurrent, gates, reset, update, carried, candidate, hidden))
        for size, all_t, gates_t, reset_t, update_t, carried_t, candidate_t, hidden_t in zip(
            sizes, *steps, strict=True
        ):
            h = h if len(h) == size else h[:size]
            all_t.addmm_(h, transposed)
            gates_t.sigmoid_()
            h = torch.lerp(candidate_t.addcmul_(reset_t, carried_t).tanh_(), h, update_t, out=hidden_t)
        ctx.save_for_backward(weight, recurrent, candidate, hidden)
        ctx.active = active
        return hidden

    @staticmethod
    def backward(ctx: Any, grad: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        weight, recurrent, candidate, hidden = ctx.saved_tensors
        active, sizes = ctx.active, ctx.active.tolist()
        reset, update, carried = recurrent.chunk(3, 1)
        earlier = torch.from_numpy(ranges(offsets_of(active)[:-2], active[1:]))
        previous = torch.cat([hidden.new_zeros(sizes[0], hidden.shape[1]), hidden[earlier]])
        # The derivatives of a step's h by its three recurrent sums, each to be scaled by that h's gradient.
        by_candidate = (1 - update) * (1 - candidate.square())
        by_reset = by_candidate * carried * reset * (1 - reset)
        sums = torch.stack(
            [by_reset, (previous - candidate) * update * (1 - update), by_candidate * reset], 1
        )
        flat, grad = sums.flatten(1), grad.clone(memory_format=torch.contiguous_format)
        grads, *steps = (part.split(sizes) for part in (grad, grad[:, None], sums, flat, update))
        for t, column_t, sums_t, flat_t, update_t in reversed(
            list(zip(range(len(sizes)), *steps, strict=True))
        ):
            sums_t.mul_(column_t)
            if t:
                before = grads[t - 1] if sizes[t - 1] == sizes[t] else grads[t - 1][: sizes[t]]
                before.addcmul_(grads[t], update_t).addmm_(flat_t, weight)
        inputs_grad = torch.cat([sums[:, :2].flatten(1), by_candidate * grad], 1)
        return inputs_grad, flat.T @ previous, flat.sum(0), None
