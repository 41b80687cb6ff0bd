"""An ONNX export, opened. This needs onnxruntime, and neither torch nor Ray."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal

import numpy as np
import onnxruntime
import pyarrow as pa

from seqrec import storage
from seqrec.artifacts.manifests import ExportManifest
from seqrec.data.histories import SECOND, UNKNOWN
from seqrec.errors import SeqrecError
from seqrec.inference.requests import Visit

GRAPH, ITEMS, USERS = "model.onnx", "items.json", "users.json"


class Exported:
    """Safe to call from several threads. Each call uses `threads` cores."""

    def __init__(self, folder: storage.PathLike, threads: int = 1) -> None:
        self.path = storage.resolve(folder)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        with ExportManifest.unsealed(self.path) as (self.manifest, files):
            self.item_ids: list[str] = storage.read_json(files[ITEMS])
            user_ids = storage.read_json(files[USERS])
            # Files that come from S3 are in separate folders, so the graph is told where its weights are.
            for weights in (file for name, file in files.items() if name.startswith(f"{GRAPH}.")):
                content = np.fromfile(weights, np.uint8)
                options.add_external_initializers_from_files_in_memory(
                    [weights.name], [content], [len(content)]
                )
            self.session = onnxruntime.InferenceSession(files[GRAPH], options, ["CPUExecutionProvider"])
        self.inputs = [value.name for value in self.session.get_inputs()]
        self._items = {item: index for index, item in enumerate(self.item_ids)}
        self._users = {user: index for index, user in enumerate(user_ids)}

    def __fspath__(self) -> str:
        return str(self.path)

    def recommend(
        self,
        history: Sequence[str | int] | None = None,
        *,
        events: Sequence[Mapping[str, Any]] | None = None,
        k: int = 10,
        seen: Literal["keep", "drop"] | None = None,
        deny: Sequence[str | int] | None = None,
        times: Sequence[datetime | str | float] | None = None,
        ratings: Sequence[float | None] | None = None,
        user: str | int | None = None,
        at: datetime | str | float | None = None,
    ) -> pa.Table:
        """`rank`, `item_id`, `score` and `fallback` for one history of item ids, oldest first.

        `times` and `ratings` go with its events. They and `user` count only for a model that reads them.
        `events`, a dict for each, takes the place of the three lists.
        """
        given = {"history": history, "events": events, "times": times, "ratings": ratings, "user": user}
        visit = Visit.parse(given | {"k": k, "seen": seen, "deny": deny, "at": at})
        items, scores, fallback = self.session.run(["items", "scores", "fallback"], self.feed(visit))
        return pa.table(
            {
                "rank": np.arange(1, len(items) + 1, dtype=np.int32),
                "item_id": pa.array([self.item_ids[item] for item in items.tolist()], pa.string()),
                "score": scores,
                "fallback": fallback.repeat(len(items)),
            }
        )

    def feed(self, visit: Visit) -> dict[str, np.ndarray]:
        """The graph's inputs."""
        indices = [self._items.get(item, UNKNOWN) for item in visit.history or ()]
        events = visit.histories(indices, self.manifest.rules)
        history, times = events.items.tolist(), (events.times / SECOND).tolist()
        denied = [self._items.get(item, UNKNOWN) for item in visit.deny or ()]
        seen = events.items[events.is_target].tolist()
        if visit.at and "at" not in self.inputs:
            raise SeqrecError("this model's lists do not depend on when they are asked for; leave out `at`")
        if visit.at and not (visit.times and visit.at >= visit.times[-1]):
            raise SeqrecError("`at` needs the times of the history's events, and must not be before them")
        last = max((time for time, item in zip(times, history, strict=True) if item != UNKNOWN), default=0.0)
        values: dict[str, tuple[Any, type]] = {
            "history": (history, np.int64),
            "k": (min(visit.k, len(self.item_ids)), np.int64),
            "exclude": (denied + seen * ((visit.seen or self.manifest.seen) == "drop"), np.int64),
            "times": (times, np.float64),
            "ratings": (events.filled("ratings"), np.float32),
            "user": (self._users.get(visit.user, UNKNOWN), np.int64),
            "at": (visit.at.timestamp() if visit.at else last, np.float64),
        }
        return {name: np.array(*values[name]) for name in self.inputs}
