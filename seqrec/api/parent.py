"""The run that `--from` names: its recipe, and which of its models a new dataset may honestly start from."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np

from seqrec import storage
from seqrec.artifacts.manifests import RunManifest, current
from seqrec.artifacts.run_folder import CONFIG, HELD_OUT_MODEL, MODEL, stored_config
from seqrec.config import Config
from seqrec.data import overlap
from seqrec.data.dataset import Dataset
from seqrec.data.item_text import encode_once
from seqrec.errors import SeqrecError
from seqrec.inference.run import Run
from seqrec.recipes import load_config
from seqrec.settings import flat
from seqrec.storage import Location, PathLike
from seqrec.training.models import facts_of
from seqrec.training.warm import WarmStart, check_fit

PATIENCE = 1
"""A warm model begins near its best and improves smoothly, so one epoch that is no better ends it."""

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Parent:
    run: Run

    @classmethod
    def open(cls, path: PathLike, out: Location) -> Self:
        folder = current(storage.resolve(path))
        if folder == out:
            raise SeqrecError("--from and --out are the same folder; give --out a new one")
        return cls(Run(folder, RunManifest.read(folder)))

    @property
    def config_file(self) -> Location:
        return self.run.path / CONFIG

    def shaped(self, config: Config) -> Config:
        """With this run's width and window, if they are left open: a longer log must not change them."""
        return (
            config.settled_as(load_config(self.config_file, {}), ["model.dim", "model.max_len"])
            if config.adapt
            else config
        )

    def warmed(self, config: Config, settings: Mapping[str, Any]) -> Config:
        """Without pretraining, which has been done, and less patient unless `settings` say otherwise."""
        if not config.learns:
            raise SeqrecError(f"{config.recipe} is not trained by gradients, so it takes no --from")
        brisk = {"train.patience": PATIENCE, "train.plateau": 1}
        config = config.settled({key: value for key, value in brisk.items() if key not in flat(settings)})
        return self.shaped(config).model_copy(update={"pretrain": None})

    @cached_property
    def last_times(self) -> dict[str, int]:
        """Of the last event that the served model, and the model of the metrics, have learned from.

        That includes what they took over from runs before them. A log without times gives none.
        """
        provenance = stored_config(self.run.path)["provenance"]
        own, earlier = provenance.get("last_times"), (provenance.get("from") or {}).get("last_times") or {}
        if not own:
            return {}
        times = {part: max(time, earlier.get(part, time)) for part, time in own.items()}
        return {MODEL: times["all" if self.refitted else "training"], HELD_OUT_MODEL: times["training"]}

    @property
    def refitted(self) -> bool:
        return self.run.metrics["refit"]

    @property
    def fresh_from(self) -> datetime:
        """From when on the served model has seen nothing."""
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=self.last_times[MODEL] + 1)

    def lend_text(self, config: Config, dataset: Dataset) -> None:
        """Encode only the item text that this run's dataset lacks."""
        if config.model.text is not None:
            with suppress(SeqrecError):  # that may be gone; any other fault shows when all text is encoded
                encode_once(dataset, config.model.text, self.run.dataset)

    def check_fit(self, config: Config, dataset: Dataset) -> None:
        check_fit(self.run.bundle, config, facts_of(config, dataset))

    def start(self, config: Config, dataset: Dataset) -> tuple[WarmStart, np.ndarray | None]:
        """The warm start; and if it has seen held-out events, from where each user's can be scored.

        The served model is taken if it has seen none, and otherwise the one from before the refit.
        """
        self.check_fit(config, dataset)
        first, scored_from = MODEL, self.first_unseen(MODEL, dataset)
        if scored_from is not None and self.refitted:
            first, scored_from = HELD_OUT_MODEL, self.first_unseen(HELD_OUT_MODEL, dataset)
            logger.info(
                f"The model that {self.run.path} serves was refitted on events that are held out here, "
                "so the metrics are those of a start from its model before the refit"
            )
        times = self.last_times
        record = {
            "run": str(self.run.path),
            "checksum": self.run.bundle.checksum,
            "weights": first,
            "unscored_events": 0 if scored_from is None else self._unscored(dataset, scored_from),
            "last_times": {"training": times[first], "all": times[MODEL]} if times else {},
        }
        return WarmStart(self.run.path / first, self.run.path / MODEL, record), scored_from

    def first_unseen(self, name: str, dataset: Dataset) -> np.ndarray | None:
        """None if that model has seen no held-out event."""
        cut, last = dataset.manifest.split.validation_from, self.last_times.get(name)
        if cut is None or last is None:
            seen = overlap.shared_with(self.run.dataset, name == MODEL and self.refitted, dataset)
        elif last < cut:
            return None
        else:
            seen = overlap.until(last)
        positions = overlap.first_unseen(dataset, seen)
        return positions if positions.any() else None

    def _unscored(self, dataset: Dataset, scored_from: np.ndarray) -> int:
        left = overlap.scored_events(dataset, scored_from)
        for part in (part for part, events in left.items() if not events):
            timed = self.last_times and "time" in dataset.manifest.columns
            fix = f" with --fresh-from {self.fresh_from.isoformat()}" if timed else ""
            raise SeqrecError(
                f"{self.run.path} was trained on this dataset's {part} part, or on later events, so no "
                f"honest metric is left; prepare a log that has newer events{fix}, or train without --from"
            )
        held_out = sum(overlap.scored_events(dataset, 0 * scored_from).values())
        unscored = held_out - sum(left.values())
        logger.warning(
            f"{self.run.path} has seen {unscored:,} of the {held_out:,} held-out events, so they are left "
            "out of early stopping and the metrics"
        )
        return unscored
