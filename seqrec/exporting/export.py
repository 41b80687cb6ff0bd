"""Writing a model as ONNX with its vocabulary. The folder appears only once it has been checked."""

import json
import logging
from dataclasses import replace

import numpy as np
import torch

from seqrec import storage
from seqrec.artifacts.bundle import Bundle
from seqrec.artifacts.manifests import ExportManifest
from seqrec.data.batch import Batch
from seqrec.data.histories import SECOND, UNKNOWN, Histories
from seqrec.errors import SeqrecError
from seqrec.exporting.exported import GRAPH, ITEMS, USERS, Exported
from seqrec.exporting.graph import write_graph
from seqrec.models.base import Exportable
from seqrec.storage import Location

TYPE_RULES = ("keep_events", "target_events")
TOLERANCE = 1e-4
"""Of a score, as a share of the largest."""
CHECKED_K, LONGEST_CHECKED, DRAWS = 10, 500, 5

logger = logging.getLogger("seqrec")


def write_export(bundle: Bundle, out: Location) -> None:
    """`bundle` is on the CPU. An export of the same model is left as it is."""
    model, kind = bundle.ranker.model, bundle.description.model.kind
    if not isinstance(model, Exportable):
        raise SeqrecError(
            f"a model of kind {kind!r} cannot be exported: only Transformers, GRU4Rec and S2PNM can; "
            "`seqrec serve` and `seqrec.load(run).recommend` serve any model"
        )
    storage.check_access(out, write=True)
    if not storage.is_vacant(out):
        if not _holds(out, bundle):
            raise SeqrecError(f"{out} holds something other than this export; name another, or delete it")
        logger.info(f"{out} already holds this export")
        return
    with storage.staged(out) as scratch:
        scratch.mkdir()
        write_graph(model, torch.from_numpy(bundle.ranker.popularity), scratch / GRAPH)
        for name, ids in {ITEMS: bundle.item_ids.to_pylist(), USERS: bundle.user_ids}.items():
            (scratch / name).write_text(json.dumps(ids), encoding="utf-8")
        described = bundle.description.model_dump(include={"model", "scale", "seen"})
        described["rules"] = {
            key: value for key, value in bundle.description.filters.items() if key in TYPE_RULES
        }
        ExportManifest(**described, model_checksum=bundle.checksum).seal(scratch)
        if not (error := largest_error(bundle, Exported(scratch))) <= TOLERANCE:
            raise SeqrecError(
                f"the ONNX graph of this {kind!r} model does not give torch's scores (they differ by "
                f"{error:.1g} of the largest), so nothing was written; serve the run itself"
            )
    logger.info(f"Wrote {out}. Its scores differ from torch's by {error:.1g} of the largest")


def _holds(folder: Location, bundle: Bundle) -> bool:
    try:
        return Exported(folder).manifest.model_checksum == bundle.checksum
    except SeqrecError:
        return False


def largest_error(bundle: Bundle, exported: Exported) -> float:
    """Between ONNX and torch, on random histories from empty to longer than the model's window.

    Each length counts with the median of a few draws, as rounding can tip a rare one over a threshold,
    such as the edge of a time bucket.
    """
    rng, window = np.random.default_rng(0), min(bundle.ranker.model.window, LONGEST_CHECKED)
    errors = [
        [_error(bundle, exported, _random_prefix(bundle, length, rng)) for _ in range(DRAWS)]
        for length in sorted({0, 1, 2, window // 2, window, 2 * window + 3})
    ]
    return float(np.median(errors, axis=1).max())


def _random_prefix(bundle: Bundle, length: int, rng: np.random.Generator) -> Batch:
    items = np.where(np.arange(length) % 7 == 3, UNKNOWN, rng.integers(len(bundle.item_ids), size=length))
    times = (1_600_000_000 + (10 ** rng.uniform(0, 6, length + 1)).cumsum().astype(np.int64)) * SECOND
    scale = bundle.description.scale
    levels = [np.nan] if scale is None else [scale.low, scale.mean, scale.high, np.nan]
    ratings = rng.choice(levels, length).astype(np.float32)
    user = rng.integers(UNKNOWN, len(bundle.user_ids), size=1)
    batch = Batch.whole(Histories(items, np.array([0, length]), user, ratings, times[:-1]))
    return replace(batch, query_times=times[-1:])


def _error(bundle: Bundle, exported: Exported, prefix: Batch) -> float:
    """ONNX's top scores, and its scores of torch's top items, against torch's top scores."""
    events = prefix.histories
    assert prefix.query_times is not None
    given = {"history": events.items, "k": np.array(CHECKED_K), "times": events.times / SECOND}
    given |= {"ratings": events.ratings, "user": events.users.reshape(())}
    given |= {"at": (prefix.query_times / SECOND).reshape(())}
    errors = [0.0]
    both = bundle.ranker.rank(prefix, CHECKED_K, "keep", "drop")
    for lists, excluded in zip(both, (events.items[:0], events.items), strict=True):
        feed = {name: (given | {"exclude": excluded})[name] for name in exported.inputs}
        scores, all_scores = exported.session.run(["scores", "all_scores"], feed)
        items, expected = (part[lists.items != UNKNOWN] for part in (lists.items, lists.scores))
        if len(scores) != len(expected):
            return np.inf
        differences = abs(np.stack([scores, all_scores[items]]) - expected)
        errors.append(differences.max(initial=0) / max(abs(all_scores).max(), 1e-30))
    return np.max(errors)
