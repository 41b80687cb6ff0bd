"""A finished run: its metrics, and recommendations from its model."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from typing import Any, Self

import pyarrow as pa

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_columns
from seqrec.devices import default_device
from seqrec.errors import SeqrecError
from seqrec.runs import sources
from seqrec.runs.sources import Columns
from seqrec.runs.titles import Titles
from seqrec.serving.atoms import atom_items, atom_weights
from seqrec.serving.bundle import FILES, Bundle
from seqrec.serving.lists import ListOptions, Users, list_tables
from seqrec.serving.output import write_tables
from seqrec.serving.predictions import predict_ratings
from seqrec.serving.ranker import Seen
from seqrec.storage import Location
from seqrec.training.folder import HELD_OUT_MODEL, MODEL


@dataclass(frozen=True)
class Run:
    path: Location
    manifest: dict[str, Any]

    @classmethod
    def open(cls, path: storage.PathLike) -> Self:
        folder = storage.resolve(path)
        storage.check_access(folder)
        bare = any((folder / name).exists() for name in FILES - {storage.MANIFEST})
        return cls(
            folder,
            storage.read_manifest(folder, "model" if bare and not (folder / MODEL).exists() else "run"),
        )

    @property
    def model_folder(self) -> Location:
        return self.path if self.manifest["kind"] == "model" else self.path / MODEL

    def _require_run(self, lacking: str) -> None:
        if self.manifest["kind"] == "model":
            raise SeqrecError(f"{self.path} holds a model alone, without {lacking}, or open the whole run")

    def __fspath__(self) -> str:
        return str(self.path)

    @cached_property
    def metrics(self) -> dict[str, Any]:
        self._require_run("metrics; evaluate it on a dataset")
        return storage.read_json(self.path / "metrics.json")

    @cached_property
    def bundle(self) -> Bundle:
        """The model that is served."""
        return Bundle.load(self.model_folder, default_device())

    @cached_property
    def held_out_bundle(self) -> Bundle:
        """The model of the metrics."""
        return (
            Bundle.load(self.path / HELD_OUT_MODEL, default_device())
            if self.metrics["refit"]
            else self.bundle
        )

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that the run was trained on."""
        self._require_run("its dataset; give --history or --log (to evaluate, a dataset)")
        folder = storage.resolve(self.manifest["dataset"], self.path)
        fix = "put it back, or repeat the `seqrec train` command with its new path"
        if not folder.exists():
            raise SeqrecError(f"the run's dataset is no longer at {folder}; {fix}")
        dataset = Dataset.open(folder)
        if dataset.hash != self.manifest["dataset_hash"]:
            raise SeqrecError(f"{folder} no longer holds the dataset that the run was trained on; {fix}")
        return dataset

    @cached_property
    def titles(self) -> Titles:
        return Titles(self.bundle.item_ids, self.bundle.catalogue.titles)

    def recommend(self, history: Sequence[str] | None = None, **options: Any) -> pa.Table:
        """`user_id`, `rank`, `item_id`, `score` and any `title`, as one table. See `lists`."""
        return pa.concat_tables(self.lists(history, **options))

    def write_recommendations(
        self, out: storage.PathLike, history: Sequence[str] | None = None, **options: Any
    ) -> None:
        """Stream the lists to a .parquet or .csv file. Takes the arguments of `lists`."""
        write_tables(self.lists(history, **options), out)

    def lists(
        self,
        history: Sequence[str] | None = None,
        *,
        user: str | None = None,
        log: Any = None,
        columns: Columns | None = None,
        k: int = 10,
        seen: Seen | None = None,
        at: datetime | str | None = None,
    ) -> Iterator[pa.Table]:
        """Top-k lists, in tables of bounded size.

        For one `history` of item ids, oldest first; or for one `user`; or for every user. Users'
        histories come from `log` if it is given, read with `columns` such as {"user": "visitor"}, and
        otherwise from the run's dataset, held-out events included. `seen` keeps or drops the items
        already in a history; by default, whichever did better on validation. A model trained with
        `model.times=query` recommends for the moment `at`, by default that of a history's last event.
        """
        options = ListOptions.parse({"k": k, "seen": seen, "at": at})
        tables = list_tables(self.bundle, self._histories(history, user, log, columns), options)
        return map(self.titles.beside, tables)

    def samples(
        self, users: int = 3, k: int = 5, seen: Seen | None = None
    ) -> list[tuple[str, list[str], list[str]]]:
        """A few users, each with their latest `k` items and their top `k`."""
        ids = self.dataset.item_ids()
        samples = []
        for row in read_columns(self.dataset.shards[:1], ["user_id", "items"])[:users].to_pylist():
            top = self.recommend(user=row["user_id"], k=k, seen=seen)["item_id"]
            latest = ids.take(row["items"][-k:])
            samples.append((row["user_id"], self.titles.labels(latest), self.titles.labels(top)))
        return samples

    def predict(self, pairs: Any, *, columns: Columns | None = None) -> pa.Table:
        """A rating for each row of `pairs`, a file or table with a user and an item column, in its order."""
        if self.bundle.description.scale is None:
            raise SeqrecError("this run ranks items and predicts no ratings; train one with --task rating")
        asked = sources.pairs(self.bundle, pairs, columns)
        return predict_ratings(self.bundle, asked, sources.stored(self.bundle, self.dataset, None))

    def atoms(self, k: int = 10) -> pa.Table:
        """S2PNM's dictionary: the `k` items that each atom favours most."""
        return self.titles.beside(atom_items(self.bundle, ListOptions.parse({"k": k}).k))

    def atom_weights(
        self, history: Sequence[str] | None = None, *, user: str | None = None, k: int = 10
    ) -> pa.Table:
        """S2PNM's `k` heaviest atoms after each event of one `history` or one `user`."""
        if history is None and user is None:
            raise SeqrecError("give a user or a history, whose atoms are to be shown")
        ((_, events),) = self._histories(history, user, None, None)
        return atom_weights(self.bundle, events, ListOptions.parse({"k": k}).k)

    def _histories(
        self, history: Sequence[str] | None, user: str | None, log: Any, columns: Columns | None
    ) -> Iterable[Users]:
        if history is not None and (user is not None or log is not None):
            raise SeqrecError("--history is a whole history; it cannot be combined with --user or --log")
        if history is not None:
            return [sources.typed(self.bundle, history)]
        if log is not None:
            return map(self._checked, sources.logged(self.bundle, log, columns, user))
        return sources.stored(self.bundle, self.dataset, user)

    def _checked(self, users: Users) -> Users:
        self.bundle.require_times(users[1].timestamps is not None, "the log")
        return users
