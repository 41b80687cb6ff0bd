"""A trained model with all that serving needs: safetensors and JSON, so loading it runs no code."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch
from pydantic import Field
from safetensors.torch import load_file

from seqrec import storage
from seqrec.artifacts.manifests import ModelManifest
from seqrec.data.facts import Facts, RatingScale
from seqrec.data.histories import UNKNOWN
from seqrec.errors import SeqrecError
from seqrec.models.base import Model
from seqrec.models.config import AnyModel
from seqrec.ranking.catalogue import Catalogue
from seqrec.ranking.index import FOLDER as INDEX
from seqrec.ranking.index import IndexManifest
from seqrec.ranking.ranker import Ranker, Seen
from seqrec.ranking.search import Shelf
from seqrec.settings import Settings
from seqrec.storage import Location
from seqrec.tensors import save_tensors

WEIGHTS, ITEMS, DETAILS, USERS = "weights.safetensors", "items.json", "details.json", "users.json"
FILES = frozenset({WEIGHTS, ITEMS, DETAILS, USERS, storage.MANIFEST})
COUNTS = "item_counts"
FEATURE = "item_feature."
type Ids = pa.Array | pa.ChunkedArray


class Description(Settings):
    model: AnyModel
    scale: RatingScale | None
    columns: dict[str, str]
    """Those of the training log."""
    seen: Seen
    """Whether lists offer the items already in a history, unless the caller says."""
    filters: dict[str, Any] = Field(default_factory=dict)
    """The options of `prepare` that shaped the training histories, and so shape those of a fresh log."""
    event_types: list[str] = Field(default_factory=list)
    """Those of the training log, in lower case."""
    integer_ids: list[str] = Field(default_factory=list)
    """Of "user" and "item", those whose ids are integers in a data frame."""


@dataclass(frozen=True)
class Bundle:
    description: Description
    ranker: Ranker
    catalogue: Catalogue
    user_ids: list[str]
    """Empty for a model without a user table."""
    checksum: str = ""
    """Of all the files that it was loaded from."""

    @property
    def item_ids(self) -> pa.Array:
        return self.catalogue.ids

    @property
    def features(self) -> dict[str, np.ndarray]:
        return self.ranker.features

    @cached_property
    def scorer(self) -> Model:
        """The model, with its item vectors worked out once if it has any."""
        model = self.ranker.model
        if type(model).score is not Model.score:
            return model
        with torch.no_grad():
            return Shelf(model.vectors(slice(None)), model)

    def item_vectors(self, purpose: str) -> torch.Tensor:
        if not isinstance(self.scorer, Shelf) or self.scorer.width == 1:
            raise SeqrecError(
                f"the {self.description.model.kind} model has no item vectors for {purpose}; "
                "train one that has, such as sasrec"
            )
        return self.scorer.items.weight

    def require_times(self, present: bool, source: str) -> None:
        if "times" in self.description.model.needs and not present:
            raise SeqrecError(
                f"this run's model reads the time of each event, and {source} has no time column"
            )

    def item_indices(self, ids: Ids) -> np.ndarray:
        """The model's index of each id, or `UNKNOWN`."""
        return pc.index_in(ids, self.item_ids).fill_null(UNKNOWN).to_numpy()

    def user_indices(self, ids: Ids) -> np.ndarray:
        return np.array([self._users.get(user, UNKNOWN) for user in ids.to_pylist()], np.int64)

    @cached_property
    def _users(self) -> dict[str, int]:
        return {user: index for index, user in enumerate(self.user_ids)}

    def save(self, folder: Location) -> None:
        weights = self.ranker.model.state_dict() | {COUNTS: torch.tensor(self.ranker.counts)}
        weights |= {FEATURE + name: torch.from_numpy(array) for name, array in self.features.items()}
        texts = {ITEMS: self.item_ids.to_pylist(), DETAILS: self.catalogue.details(), USERS: self.user_ids}
        with storage.staged(folder) as scratch:
            scratch.mkdir()
            save_tensors(weights, scratch / WEIGHTS)
            for name, content in texts.items():
                (scratch / name).write_text(json.dumps(content), encoding="utf-8")
            ModelManifest(description=self.description.model_dump()).seal(scratch)
            storage.remove(folder)

    @classmethod
    def load(cls, folder: Location, device: torch.device) -> Self:
        with ModelManifest.unsealed(folder) as (manifest, files):
            description = Description.parse(manifest.description)
            item_ids, details, user_ids = (storage.read_json(files[name]) for name in (ITEMS, DETAILS, USERS))
            catalogue, weights = Catalogue.from_lists(item_ids, details), load_file(files[WEIGHTS])
            counts = weights.pop(COUNTS).numpy().copy()
            stored = [name for name in weights if name.startswith(FEATURE)]
            features = {name.removeprefix(FEATURE): weights.pop(name).numpy().copy() for name in stored}
            with torch.random.fork_rng(devices=[]):  # the caller's random numbers are not ours to use up
                model = description.model.assemble(Facts(counts, len(user_ids), description.scale, features))
            model.load_state_dict(weights)
        ranker = Ranker(model.to(device).eval(), counts, features)
        return cls(description, ranker, catalogue, user_ids, manifest.checksum)


def set_seen(folder: Location, seen: Seen) -> None:
    """From now on, the model in this folder keeps or drops the items already in a history."""
    with ModelManifest.unsealed(folder) as (manifest, _):
        if manifest.description["seen"] == seen:
            return
    checksum = manifest.amend(folder, description=manifest.description | {"seen": seen})
    if not storage.is_vacant(folder / INDEX):
        with IndexManifest.unsealed(folder / INDEX) as (index, _):
            if index.model == manifest.checksum:
                index.amend(folder / INDEX, model=checksum)
