"""A warm start: a new model takes over what an earlier one learned, with items and users matched by id."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import torch

from seqrec.artifacts.bundle import Bundle
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.data.facts import Facts
from seqrec.data.histories import UNKNOWN, pair_keys
from seqrec.errors import SeqrecError
from seqrec.models.base import Model, Training
from seqrec.models.layers.stored import KeyedTable
from seqrec.storage import Location
from seqrec.training.rows import Lookalikes, Owner, miniature, row_owners

CPU = torch.device("cpu")


class Incompatible(SeqrecError):
    """The earlier model's weights do not fit the new one. The argument says what differs."""

    def __str__(self) -> str:
        return (
            f"the --from run's weights do not fit this model ({self.args[0]}); "
            "leave out --model and that setting, or train without --from"
        )


@dataclass(frozen=True)
class WarmStart:
    first: Location
    """The bundle from which the model of the metrics starts. It has seen no event that is scored."""
    refit: Location
    """That from which the refit starts."""
    record: dict[str, Any]
    """For config.yaml and metrics.json."""

    def model(self, config: Config, dataset: Dataset, facts: Facts, training: Training, refit: bool) -> Model:
        """A model for these facts, with the earlier one's weights."""
        old = Bundle.load(self.refit if refit else self.first, CPU)
        check_fit(old, config, facts)
        torch.manual_seed(config.seed)
        model = config.model.fresh(facts)
        transfer = Transfer(old, config, dataset, facts)
        # Buffers are either drawn at random, and so part of what was learned, or filled from the events.
        transfer.into(model, [name for name, buffer in model.named_buffers() if buffer.any()])
        model.prime(training)
        transfer.into(model, [name for name, _ in model.named_parameters()])
        return model

    def learned_until(self, config: Config, dataset: Dataset, refit: bool) -> int | None:
        """The time of the last event that the start has learned from, if epochs should favour later ones.

        Only under a split by time does that tell what it has learned. Rating models need whole epochs.
        """
        if config.task != "ranking" or dataset.manifest.split.name != "time":
            return None
        part = "all" if refit else "training"
        before, now = self.record["last_times"].get(part), dataset.manifest.last_times.get(part)
        return before if None not in (before, now) and before < now else None


def check_fit(old: Bundle, config: Config, facts: Facts) -> None:
    """Refuse a model that differs from the old one in more than its items, its users and its training."""
    before, now = old.description.model, config.model
    if (old.description.scale is None) != (facts.scale is None):
        raise Incompatible(f"it was not trained for --task {config.task}")
    changed = {
        key: f"model.{key} was {getattr(before, key, None)!r}, not {value!r}"
        for key, value in now
        if value != getattr(before, key, None)
    }
    for key in ("kind", *now.shape):
        if key in changed:
            raise Incompatible(changed[key])
    old_facts = Facts(old.ranker.counts, 0, old.description.scale, old.features)
    had, has = (
        {name: weight.shape for name, weight in miniature(*built).named_parameters()}
        for built in ((before, old_facts), (now, facts))
    )
    if had != has:
        cause = "its ratings, text vectors or attributes were of another form"
        raise Incompatible(", ".join(changed.values()) or cause)


class Transfer:
    """Copies an old model's tensors into a new one, row by row where they have one for each item or user."""

    def __init__(self, old: Bundle, config: Config, dataset: Dataset, facts: Facts) -> None:
        self.old, self.owners = old.ranker.model, row_owners(config.model, facts)
        self.state = self.old.state_dict()
        items = old.item_indices(dataset.item_ids()[: len(facts.counts)])
        items = np.where(old.ranker.counts[items] > 0, items, UNKNOWN)
        if (items == UNKNOWN).all():
            raise SeqrecError(
                f"the earlier model knows none of this dataset's items (its ids look like "
                f"{old.item_ids[0].as_py()!r}); check the item column and --float-ids, "
                "or train without --from, or retrain with --no-warm"
            )
        self.sources: dict[Owner, np.ndarray] = {"item": items}
        """For each row of the new model, that of the old, or `UNKNOWN`."""
        if old.user_ids:
            users = old.user_indices(dataset.user_ids())
            with torch.no_grad():  # one whose vector is still zero was never trained, and counts as new
                self.sources["user"] = np.where(Model.knows(self.old, users), users, UNKNOWN)
        if "attributes" in config.model.needs:
            self.sources["attribute"] = _same_attributes(old.features, facts.features, items)
        self.described, self.lookalikes = np.empty(0, np.int64), None
        if (text := facts.features.get("text")) is not None and text[items != UNKNOWN].any():
            self.described = np.flatnonzero((items == UNKNOWN) & text.any(1))
            self.lookalikes = Lookalikes(text[self.described], text, facts.counts * (items != UNKNOWN))

    @torch.no_grad()
    def into(self, model: Model, names: list[str]) -> None:
        tensors = dict(model.named_parameters()) | dict(model.named_buffers())
        for name in filter(self.state.__contains__, names):
            new, old, place = tensors[name], self.state[name], name.rpartition(".")[0]
            if isinstance(table := model.get_submodule(place), KeyedTable):
                _copy_rows(new, old, self._same_keys(table, self.old.get_submodule(place)))
            elif name in self.owners:
                axis, owner = self.owners[name]
                new, old = new.movedim(axis, 0), old.movedim(axis, 0)
                if owner == "item" and isinstance(tensors[name], torch.nn.Parameter):
                    self._start_items(new, old)
                else:
                    _copy_rows(new, old, self.sources[owner])
            elif new.shape == old.shape:
                new.copy_(old)

    def _start_items(self, new: torch.Tensor, old: torch.Tensor) -> None:
        """A new item starts like those of similar text, or else with the mean change that training made."""
        sources = self.sources["item"]
        kept = torch.from_numpy(sources != UNKNOWN)
        new += old[torch.from_numpy(sources)[kept]].mean(0) - new[kept].mean(0)
        _copy_rows(new, old, sources)
        if self.lookalikes:
            new[torch.from_numpy(self.described)] = self.lookalikes.blend(new)

    def _same_keys(self, new: KeyedTable, old: Any) -> np.ndarray:
        """A key is that of a pair: a user, and a number such as a day."""
        keys = new.keys.array[:-1]
        users = (keys + 2**31) >> 32
        sources = self.sources["user"][users]
        return np.where(sources == UNKNOWN, UNKNOWN, old.find(pair_keys(sources, keys - (users << 32))))


def _copy_rows(new: torch.Tensor, old: torch.Tensor, sources: np.ndarray) -> None:
    rows = np.flatnonzero(sources != UNKNOWN)
    new[torch.from_numpy(rows)] = old[torch.from_numpy(sources[rows])]


def _same_attributes(old: dict[str, np.ndarray], new: dict[str, np.ndarray], items: np.ndarray) -> np.ndarray:
    """Attributes are numbered by frequency, so each is recognised by which of the shared items have it."""
    shared = np.flatnonzero(items != UNKNOWN)
    marks = np.random.default_rng(0).integers(1, 2**63, (len(shared), 1), np.uint64)
    sums = []
    for features, rows in ((new, shared), (old, items[shared])):
        totals = np.zeros(len(features["fields"]) + 1, np.uint64)  # the last is that of `UNKNOWN`
        np.add.at(totals, features["attributes"][rows], marks)
        sums.append(pa.array(totals[:-1], mask=totals[:-1] == 0))
    return pc.index_in(*sums, skip_nulls=True).fill_null(UNKNOWN).to_numpy()
