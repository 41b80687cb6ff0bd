"""A finished run: its metrics, and recommendations from its model."""

import logging
import shutil
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import pyarrow as pa

from seqrec import storage
from seqrec.artifacts.bundle import Bundle
from seqrec.artifacts.manifests import ModelManifest, RunManifest, current, run_or_model
from seqrec.artifacts.run_folder import HELD_OUT_MODEL, MODEL
from seqrec.data.dataset import Dataset
from seqrec.data.histories import ASKED
from seqrec.data.shards import read_columns
from seqrec.devices import default_device
from seqrec.errors import SeqrecError, listed
from seqrec.inference import sources
from seqrec.inference.atoms import atom_items, atom_weights
from seqrec.inference.frames import as_frame
from seqrec.inference.ids import Id, Ids, as_texts, read_ids
from seqrec.inference.indexing import build_index
from seqrec.inference.lists import Lister, Neighbours, Users
from seqrec.inference.options import (
    DEFAULT_K,
    INDEXING,
    LISTS,
    SIMILAR,
    Audience,
    Columns,
    IndexOptions,
    ListOptions,
    Offer,
)
from seqrec.inference.output import write_tables
from seqrec.inference.predictions import predict_ratings
from seqrec.inference.requests import TypedEvents
from seqrec.options import keywords
from seqrec.ranking.filters import Allowed, allowed_items
from seqrec.ranking.index import FOLDER as INDEX
from seqrec.ranking.index import Index
from seqrec.ranking.ranker import Seen
from seqrec.storage import Location

logger = logging.getLogger("seqrec")


@dataclass(frozen=True, repr=False)
class Run[Rows](storage.Stored):
    """A run's folder, or its `model` folder alone. Files are read when they are first needed."""

    manifest: RunManifest | ModelManifest
    frames: bool = False
    """Whether results are pandas data frames, or Arrow tables."""

    @classmethod
    def open(cls, path: storage.PathLike, frames: bool = False) -> Self:
        folder = current(storage.resolve(path))
        return cls(folder, run_or_model(folder), frames)

    def __repr__(self) -> str:
        if isinstance(self.manifest, ModelManifest):
            return f"<seqrec model at {self.path}>"
        test = self.metrics["test"]
        name = "ndcg@10" if "all" in test else "rmse"
        scores = ", ".join(f"{test[scope][name]:.4f} ({scope})" for scope in test)
        return f"<seqrec run of {self.metrics['model']} at {self.path}; test {name}: {scores}>"

    @property
    def model_folder(self) -> Location:
        return self.path if isinstance(self.manifest, ModelManifest) else self.path / MODEL

    @cached_property
    def metrics(self) -> dict[str, Any]:
        self.require_run("metrics; evaluate it on a dataset")
        return storage.read_json(self.path / "metrics.json")

    @cached_property
    def bundle(self) -> Bundle:
        """The model that is served."""
        return Bundle.load(self.model_folder, default_device())

    @cached_property
    def held_out_bundle(self) -> Bundle:
        """The model of the metrics."""
        folder = self.path / HELD_OUT_MODEL
        apart = self.metrics["refit"] or folder.exists()
        return Bundle.load(folder, default_device()) if apart else self.bundle

    @cached_property
    def index(self) -> Index | None:
        if storage.is_vacant(self.model_folder / INDEX):
            return None
        return Index.load(
            self.model_folder, self.bundle.checksum, self.bundle.item_vectors("an index").cpu().numpy()
        )

    @cached_property
    def dataset(self) -> Dataset:
        """The dataset that the run was trained on."""
        manifest = self.require_run("its dataset; give --history or --log (to evaluate, a dataset)")
        folder = storage.resolve(manifest.dataset, self.path)
        fix = "put it back, or repeat the `seqrec train` command with its new path"
        if not folder.exists():
            raise SeqrecError(f"the run's dataset is no longer at {folder}; {fix}")
        dataset = Dataset.open(folder)
        if dataset.hash != manifest.dataset_hash:
            raise SeqrecError(f"{folder} no longer holds the dataset that the run was trained on; {fix}")
        return dataset

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours(self.bundle)

    @keywords(LISTS)
    def recommend(self, history: Iterable[Id] | None = None, **options: Any) -> Rows:
        """Top-k lists: `user_id`, `rank`, `item_id`, `score`, any `title`, and `fallback`.

        For one `history` of item ids, oldest first; or for a `user`, some `users`, or all. Their histories
        come from `log` if it is given, and otherwise from the run's dataset, held-out events included.
        Whoever has no known item gets recent popular ones, with `fallback` set.

        `allow` and `deny` take item ids, or the path of a file of them. `where` and `where_not` take
        attributes, as in {"genres": ["Comedy", "Drama"]}.
        """
        table = pa.concat_tables(self.lists(history, **options))
        return self._rows(table, options.get("log"), options.get("columns"))

    @keywords(LISTS)
    def write_recommendations(
        self, out: storage.PathLike, history: Iterable[Id] | None = None, **options: Any
    ) -> None:
        """Stream what `recommend` gives to a .parquet or .csv file."""
        write_tables(self.lists(history, **options), out)

    @keywords(LISTS)
    def lists(self, history: Iterable[Id] | None = None, **options: Any) -> Iterator[pa.Table]:
        """What `recommend` gives, in Arrow tables of bounded size."""
        lister, pieces = self.work(options | {"history": history})
        return map(lister.table, pieces)

    def work(self, options: Mapping[str, Any]) -> tuple[Lister, Iterator[Users]]:
        """What makes the lists, and the pieces of work to give it, here or on Ray."""
        lister = self.lister(options, _told(self.allowed(options)))
        return lister, lister.pieces(self._histories(Audience.among(options)))

    def lister(self, options: Mapping[str, Any], allowed: Allowed) -> Lister:
        """The options, checked and resolved once for any number of histories."""
        chosen = ListOptions.among(options)
        return Lister(self.bundle, chosen, allowed, None if chosen.exact else self.index)

    @keywords(SIMILAR)
    def similar(self, items: Id | Iterable[Id] | None = None, **options: Any) -> Rows:
        """For one item, some or all: `similar_to`, `rank`, `item_id`, `score` and any `title`."""
        return self._rows(pa.concat_tables(self.similar_lists(items, **options)))

    @keywords(SIMILAR)
    def similar_lists(self, items: Id | Iterable[Id] | None = None, **options: Any) -> Iterator[pa.Table]:
        """What `similar` gives, in Arrow tables of bounded size."""
        several = items if isinstance(items, Iterable) and not isinstance(items, str) else [items]
        ids = None if items is None else as_texts(several, "items")
        known = [item for item in ids or () if item in self.bundle.catalogue.index_of]
        if ids and 0 < len(known) < len(ids):
            unknown, ids = sorted(set(ids) - set(known)), known
            logger.warning(
                f"{len(unknown):,} item(s) are unknown to the model, so have no list: {listed(unknown, 5)}"
            )
        return self.neighbours.tables(ids, ListOptions.among(options).k, _told(self.allowed(options)))

    def samples(
        self, users: int = 3, k: int = 5, seen: Seen | None = None
    ) -> list[tuple[str, list[str], list[str]]]:
        """A few users, each with their latest `k` items and their top `k`."""
        ids, labels = self.dataset.item_ids(), self.bundle.catalogue.labels
        samples = []
        for row in read_columns(self.dataset.shards[:1], ["user_id", "items"])[:users].to_pylist():
            (top,) = self.lists(user=row["user_id"], k=k, seen=seen)
            samples.append((row["user_id"], labels(ids.take(row["items"][-k:])), labels(top["item_id"])))
        return samples

    def predict(self, pairs: Any, *, columns: Columns | None = None) -> Rows:
        """A rating for each row of `pairs`, a file or table with a user and an item column, in its order."""
        if self.bundle.description.scale is None:
            raise SeqrecError("this run ranks items and predicts no ratings; train one with --task rating")
        asked = sources.pairs(self.bundle, pairs, columns)
        predicted = predict_ratings(self.bundle, asked, sources.stored(self.bundle, self.dataset, None))
        return self._rows(predicted, pairs, columns)

    def atoms(self, k: int = DEFAULT_K) -> Rows:
        """S2PNM's dictionary: the `k` items that each atom favours most."""
        return self._rows(self.bundle.catalogue.titled(atom_items(self.bundle, _length(k))))

    def atom_weights(
        self, history: Iterable[Id] | None = None, *, user: Id | None = None, k: int = DEFAULT_K
    ) -> Rows:
        """S2PNM's `k` heaviest atoms after each event of one `history` or one `user`."""
        if history is None and user is None:
            raise SeqrecError("give a user or a history, whose atoms are to be shown")
        ((_, events),) = self._histories(Audience(history=history, user=user))
        if not len(events.known().items):
            raise SeqrecError("the model knows no item of this history, so it has no atoms; check the ids")
        return self._rows(atom_weights(self.bundle, events, _length(k)))

    @keywords(INDEXING)
    def build_index(self, **options: Any) -> dict[str, Any]:
        """Give the model an approximate index, which lists then use, and return what was measured of it.

        It is tuned to find the share `recall` of the exact lists' items, for users of the dataset or `log`.
        """
        recall, groups = IndexOptions.among(options).recall, self._histories(Audience.among(options))
        vars(self).pop("index", None)
        return build_index(self.bundle, self.model_folder, (histories for _, histories in groups), recall)

    def save(self, out: storage.PathLike) -> Self:
        """Copy the run to a new folder, and return the copy."""
        storage.check_access(folder := storage.resolve(out), write=True)
        if not storage.is_vacant(folder) or f"{folder}/".startswith(f"{self.path}/"):
            raise SeqrecError(f"{folder} is taken; give a new or empty folder outside the run")
        with storage.local_copy(self.path) as source, storage.staged(folder) as scratch:
            shutil.copytree(source, scratch)
        return self.open(folder, self.frames)

    def require_run(self, lacking: str) -> RunManifest:
        if isinstance(self.manifest, ModelManifest):
            raise SeqrecError(f"{self.path} holds a model alone, without {lacking}, or open the whole run")
        return self.manifest

    def was_trained_on(self, dataset: Dataset) -> bool:
        """A model alone does not know."""
        return isinstance(self.manifest, RunManifest) and self.manifest.dataset_hash == dataset.hash

    def _rows(self, table: pa.Table, log: Any = None, columns: Columns | None = None) -> Rows:
        return cast(Rows, as_frame(table, self.bundle, log, columns) if self.frames else table)

    def allowed(self, options: Mapping[str, Any]) -> Allowed:
        """The items that pass the filters among these options."""

        def items(option: str, *lists: Ids | None) -> list[str] | None:
            found = [self.ids(given, option) or [] for given in lists if given is not None]
            return list(dict.fromkeys(item for ids in found for item in ids)) if found else None

        offer = Offer.among(options)
        allow = items("allow", offer.allow, *offer.allow_file)
        deny = items("deny", offer.deny, *offer.deny_file)
        return allowed_items(self.bundle.catalogue, allow, deny, offer.where, offer.where_not)

    def ids(self, given: Ids | None, option: str, role: str = "item") -> list[str] | None:
        """The ids that an option gives, itself or in a file."""
        if given is None:
            return None
        known = self.bundle.catalogue.index_of if role == "item" else {}
        return read_ids(given, option, role, self.bundle.description.columns[role], known)

    def _histories(self, asked: Audience) -> Iterable[Users]:
        user, users, log = asked.user, asked.users, asked.log
        given = {
            name: values for name, values in asked.given().items() if name in (*ASKED.values(), "events")
        }
        if asked.columns and log is None:
            raise SeqrecError("columns says how to read a log; give the log too")
        if asked.history is not None or asked.events is not None:
            if any(other is not None for other in (user, users, log)):
                raise SeqrecError("--history is a whole history; it cannot be combined with --user or --log")
            return [(sources.NOBODY, sources.typed(self.bundle, TypedEvents.parse(given)))]
        if given:
            raise SeqrecError(f"{' and '.join(given)} are those of a history's items; give the history too")
        if user is not None and users is not None:
            raise SeqrecError("give one --user or several --users, not both")
        if user is not None and isinstance(user, Iterable) and not isinstance(user, str):
            raise SeqrecError("user is one id; give several as users")
        wanted = self.ids(users if user is None else [user], "users", "user")
        if log is not None:
            return sources.logged(self.bundle, log, asked.columns, wanted)
        return sources.stored(self.bundle, self.dataset, wanted)


def _told(allowed: Allowed) -> Allowed:
    for warning in allowed.warnings:
        logger.warning(warning)
    return allowed


def _length(k: int) -> int:
    return ListOptions.parse({"k": k}).k
