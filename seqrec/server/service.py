"""The model's side of the server: it answers batches of requests, and takes up newly published runs."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from typing import Any

import pyarrow as pa

from seqrec.artifacts.manifests import current
from seqrec.data.histories import ASKED, Histories
from seqrec.errors import Diverged, SeqrecError
from seqrec.inference import sources
from seqrec.inference.lists import Lister, ranked_columns
from seqrec.inference.requests import Recommend, Similar
from seqrec.inference.run import Run
from seqrec.ranking.filters import Allowed
from seqrec.server.replies import FAILED, Reply, Status
from seqrec.storage import Location

OWN = {*ASKED.values(), "user", "item"}
"""The fields in which requests may differ and still be scored together."""
RETRY_SECONDS = 60
"""A refused run is tried again after this long, as the fault may have been the storage's."""


class Served:
    """A run that is wholly in memory, and has answered a request."""

    def __init__(self, folder: Location) -> None:
        self.run: Run[pa.Table] = Run.open(folder)
        self.users = _users_of(self.run)
        self.run.recommend(self.run.bundle.item_ids[:3].to_pylist(), seen="keep")

    def answer(self, requests: list[Recommend | Similar]) -> list[Reply]:
        groups = defaultdict(list)
        for number, request in enumerate(requests):
            groups[type(request), request.model_dump_json(exclude=OWN)].append(number)
        replies: dict[int, Reply] = {}
        for numbers in groups.values():
            replies |= dict(zip(numbers, self._together([requests[n] for n in numbers]), strict=True))
        return [replies[number] for number in range(len(requests))]

    def _together(self, requests: list[Any]) -> list[Reply]:
        """If they fail together they are tried alone, so that one request cannot spoil another."""
        try:
            options = requests[0].model_dump(exclude=OWN)
            allowed = self.run.allowed(options)
            if isinstance(requests[0], Similar):
                lists = self._similar(requests, allowed)
            else:
                lists = self._recommend(requests, self.run.lister(options, allowed))
            warnings = {"warnings": allowed.warnings} if allowed.warnings else {}
            return [Reply.of({"model": self.run.path.name, **found, **warnings}) for found in lists]
        except Exception as error:
            if len(requests) > 1:
                return [reply for request in requests for reply in self._together([request])]
            if isinstance(error, SeqrecError) and not isinstance(error, Diverged):
                return [Reply.error(400, str(error))]
            return [FAILED._replace(cause=repr(error))]

    def _recommend(self, requests: list[Recommend], lister: Lister) -> list[dict[str, Any]]:
        lists = lister.rank(Histories.joined([self._history(request) for request in requests]))
        rows, columns = ranked_columns(self.run.bundle.catalogue, lists.items, lists.scores)
        found: list[dict[str, Any]] = [{"fallback": flag, "items": []} for flag in lists.fallback.tolist()]
        for owner, row in zip(rows.tolist(), pa.table(columns).to_pylist(), strict=True):
            found[owner]["items"].append(row)
        return found

    def _similar(self, requests: list[Similar], allowed: Allowed) -> list[dict[str, Any]]:
        found: dict[str, list[Any]] = {request.item: [] for request in requests}
        for table in self.run.neighbours.tables(list(found), requests[0].k, allowed):
            for row in table.to_pylist():
                found[row.pop("similar_to")].append(row)
        return [{"items": found[request.item]} for request in requests]

    def _history(self, request: Recommend) -> Histories:
        """A user whom the run's dataset lacks has an empty one."""
        if request.history is None:
            if not self.users:
                raise SeqrecError("the server lacks the run's dataset; send the user's history")
            if request.user in self.users:
                histories, row = self.users[request.user]
                return histories.take(slice(row, row + 1))
        if request.at and request.history and not request.times:
            raise SeqrecError("`at` needs the times of the history's events")
        events = sources.typed(self.run.bundle, request)
        if request.user is None:
            return events
        return replace(events, users=self.run.bundle.user_indices(pa.array([request.user])))


def _users_of(run: Run[pa.Table]) -> dict[str, tuple[Histories, int]]:
    """Where each user's history is. A model is served without its dataset, but not with a part of it."""
    try:
        dataset = run.dataset
    except SeqrecError:
        return {}
    groups = sources.stored(run.bundle, dataset, None)
    return {user: (histories, row) for ids, histories in groups for row, user in enumerate(ids.to_pylist())}


class Service:
    """Serves the run that is published at `place`. One that cannot be loaded leaves the last in service."""

    def __init__(self, place: Location, first: Location) -> None:
        """`first` is what the server began with. A new replica takes it if the published run is refused."""
        self.place = place
        self.served: Served | None = None
        self.refused: str | None = None
        self._failed: tuple[Location, float, str] | None = None
        self.refresh()
        if self.served is None and (self._failed is None or self._failed[0] != first):
            with suppress(Exception):
                self.served = Served(first)

    @property
    def status(self) -> Status:
        return Status(self.served.run.path.name if self.served else None, self.refused)

    def answer(self, requests: list[Recommend | Similar]) -> list[Reply]:
        if self.served is None:
            return [Reply.error(503, "no model is loaded; /health says why")] * len(requests)
        return self.served.answer(requests)

    def follow(self, poll: float) -> None:
        """For a thread of its own. Requests go to the old model until the new one is ready."""
        while True:
            time.sleep(poll)
            self.refresh()

    def refresh(self) -> None:
        folder = None
        try:
            folder = current(self.place)
            if self._failed and self._failed[0] == folder and time.monotonic() < self._failed[1]:
                self.refused = self._failed[2]
                return
            if self.served is None or (folder != self.served.run.path and folder != self.place):
                self.served = Served(folder)
            self.refused = None
        except Exception as error:  # whatever is amiss with the new run, the old one goes on
            self.refused = (
                str(error) if isinstance(error, SeqrecError) else f"{folder or self.place}: {error!r}"
            )
            if folder is not None:
                self._failed = folder, time.monotonic() + RETRY_SECONDS, self.refused
