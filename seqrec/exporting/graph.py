"""A model as one ONNX graph, from a history to its top k.

torch traces the model's own arithmetic. The steps around it have sizes that depend on values, so they are
written in ONNX's text form.
"""

import logging
import warnings
from pathlib import Path

import onnx_ir as ir
import torch
from onnx_ir.passes import common as passes
from torch import nn
from torch.nn import functional as F

from seqrec.data.histories import SECOND
from seqrec.models.base import Events, Exportable

OPSET = 20
LARGEST_FILE = 1 << 30
"""ONNX holds 2 GB in a file. More bytes of weights than this go to a second one."""

FRAME = """
<ir_version: 10, opset_import: ["": {opset}]>
recommend (
    int64[events] history, int64 k, int64[excluded] exclude,
    double[events] times, float[events] ratings, int64 user, double at
) => (int64[found] items, float[found] scores, float[{catalogue}] all_scores, bool[1] fallback)
<
    int64[1] zero = {{0}}, int64[1] one = {{1}}, int64[1] unknown = {{-1}}, int64[1] end = {{{end}}},
    int64[1] window = {{-{window}}}, int64[1] lowest = {{{lowest}}}, int64[1] catalogue = {{{catalogue}}},
    double second = {{{second}}}, double[1] no_time = {{0}}, float[1] no_rating = {{0}},
    float hidden = {{-inf}}
>
{{
    # The places of the last events that count. Without any, that of a stand-in put after the history.
    counts = GreaterOrEqual(history, lowest)
    counted_row = NonZero(counts)
    counted = Squeeze(counted_row, zero)
    recent = Slice(counted, window, end)
    length = Shape(recent)
    started = Greater(length, zero)
    with_stand_in = Concat<axis = 0>(recent, unknown)
    width = Max(length, one)
    places = Slice(with_stand_in, zero, width)

    all_items = Concat<axis = 0>(history, unknown)
    read_items = Gather(all_items, places)
    all_ratings = Concat<axis = 0>(ratings, no_rating)
    read_ratings = Gather(all_ratings, places)
    all_times = Concat<axis = 0>(times, no_time)
    read_seconds = Gather(all_times, places)
    fine_times = Mul(read_seconds, second)
    whole_times = Round(fine_times)
    read_times = Cast<to = 7>(whole_times)
    at_row = Reshape(at, one)
    fine_at = Mul(at_row, second)
    whole_at = Round(fine_at)
    asked = Cast<to = 7>(whole_at)
    user_row = Reshape(user, one)

    highest = ReduceMax(all_items)
    familiar = GreaterOrEqual(highest, zero)

    all_scores, fallback = Network(read_items, read_times, read_ratings, asked, user_row, started, familiar)

    known = GreaterOrEqual(exclude, zero)
    banned = Compress<axis = 0>(exclude, known)
    bans = Shape(banned)
    floors = Expand(hidden, bans)
    offered = ScatterElements(all_scores, banned, floors)
    wanted = Min(k, catalogue)
    top_scores, top_items = TopK(offered, wanted)
    left = Greater(top_scores, hidden)
    items = Compress<axis = 0>(top_items, left)
    scores = Compress<axis = 0>(top_scores, left)
}}
"""


class Network(nn.Module):
    """The scores of all items after one history. What depends on an item alone is made into a table."""

    def __init__(self, model: Exportable, fallback: torch.Tensor) -> None:
        super().__init__()
        self.model, self.fallback = model, nn.Buffer(fallback)
        with torch.no_grad():
            read, scored = model.embed(slice(None)).detach(), model.vectors(slice(None)).detach()
        self.read = nn.Buffer(read)
        self.scored = None if read.equal(scored) else nn.Buffer(scored)

    def forward(
        self,
        items: torch.Tensor,
        times: torch.Tensor,
        ratings: torch.Tensor,
        asked: torch.Tensor,
        user: torch.Tensor,
        started: torch.Tensor,
        familiar: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """With whether they are the fallback. `familiar` says whether the history has a known item."""
        model = self.model
        own = torch.zeros(1, 1) if model.users is None else _rows(model.users.weight, user)
        state = model.encode_one(Events(_rows(self.read, items), times, ratings, asked, own, started))
        scores = F.linear(model.queries(state), self.read if self.scored is None else self.scored)[0]
        if (levels := model.levels(state)) is not None:
            scores = scores + levels
        personal = familiar if model.users is None else familiar | own.any(1)
        return torch.where(personal, scores, self.fallback), ~personal


def _rows(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
    """Zeros for a negative row."""
    return table.index_select(0, rows.clamp(min=0)) * (rows >= 0)[:, None]


def write_graph(model: Exportable, fallback: torch.Tensor, path: Path) -> None:
    """`model` is on the CPU. The graph takes only those inputs that the model reads."""
    text = FRAME.format(
        opset=OPSET,
        catalogue=len(model.items),
        window=model.window,
        lowest=-(2**63) + 1 if model.scale else 0,
        end=2**63 - 1,
        second=SECOND,
    )
    frame = ir.from_onnx_text(text)
    _splice(frame.graph, _traced(Network(model, fallback).eval().requires_grad_(False)))
    passes.RemoveUnusedNodesPass()(frame)
    passes.NameFixPass()(frame)
    for unread in [value for value in frame.graph.inputs if not value.uses()]:
        frame.graph.inputs.remove(unread)
    size = sum(value.const_value.nbytes for value in frame.graph.initializers.values() if value.const_value)
    ir.save(frame, path, external_data=f"{path.name}.data" if size > LARGEST_FILE else None)


def _traced(network: Network) -> ir.Model:
    items, events = torch.zeros(7, dtype=torch.int64), {0: torch.export.Dim("read")}
    singles = (torch.zeros(1, dtype=kind) for kind in (torch.int64, torch.int64, torch.bool, torch.bool))
    example = items, items.clone(), items.float(), *singles
    disabled = logging.root.manager.disable
    logging.disable(logging.WARNING)  # the exporter's remarks are for those who write models
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                network,
                example,
                dynamic_shapes=(events, events, events, None, None, None, None),
                opset_version=OPSET,
                verbose=False,
            )
    finally:
        logging.disable(disabled)
    assert program is not None
    passes.ClearMetadataAndDocStringPass()(program.model)  # stack traces, with this machine's paths
    return program.model


def _splice(frame: ir.Graph, network: ir.Model) -> None:
    """Put the network in the place of the frame's node of that name."""
    inner, (place,) = network.graph, [node for node in frame if node.op_type == "Network"]
    nodes, weights, outputs = list(inner), list(inner.initializers.values()), list(inner.outputs)
    items, times, ratings = inner.inputs[:3]
    for node in nodes:  # an input that is asked only for its length need not be given
        if node.op_type == "Shape" and node.inputs[0] in (times, ratings):
            node.replace_input_with(0, items)
    ir.convenience.replace_all_uses_with(list(inner.inputs), [value for value in place.inputs if value])
    inner.outputs.clear()
    inner.initializers.clear()
    inner.remove(nodes)
    for value in [*weights, *(value for node in nodes for value in node.outputs)]:
        value.name = f"network.{value.name}"
    for weight in weights:
        frame.register_initializer(weight)
    ir.convenience.replace_nodes_and_values(frame, place, [place], nodes, place.outputs, outputs)
