"""A run's folder while it is being made: who may write there, and what is left after a failure."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml

from seqrec import storage
from seqrec.artifacts.bundle import FILES
from seqrec.artifacts.manifests import RunManifest
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import Diverged, SeqrecError
from seqrec.settings import flat
from seqrec.storage import Location, names_in
from seqrec.storage.lease import Lease, LeaseLost, leased
from seqrec.storage.s3 import abort_uploads
from seqrec.version import __version__
from seqrec.yaml_text import parse_yaml

CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
CURVES = "tensorboard"
DATASET = "dataset"
SCORED_DATASET = "scored-dataset"
SWEEP = "sweep"
MODEL = "model"
HELD_OUT_MODEL = "held-out-model"
METRICS = "metrics.json"
SCORES = "scores.parquet"


def is_finished(out: Location) -> bool:
    return (out / storage.MANIFEST).exists()


@contextmanager
def held(out: Location, wait: bool = False) -> Iterator[Lease]:
    """Be the only writer of a folder. Another one is an error, unless `wait` is set."""
    storage.check_access(out, write=True)
    if out.is_file():
        raise SeqrecError(f"{out} is a file; give --out a new or empty folder")
    with removed_if_unused(out), leased(out, wait) as lease:
        yield lease


@contextmanager
def removed_if_unused(folder: Location) -> Iterator[None]:
    """Remove a folder that was not there before, and is left empty."""
    existed = folder.exists()
    try:
        yield
    finally:
        with suppress(OSError):
            if not existed and isinstance(folder, Path):
                folder.rmdir()


@contextmanager
def claimed(out: Location, config: Config | None, wait: bool = False) -> Iterator[Lease]:
    """Refuse a folder that holds anything but this same run. On failure, leave only what can be resumed.

    `config` is None while a sweep has yet to choose it.
    """
    with held(out, wait) as lease:
        before = names_in(out)
        if CONFIG in before and config is not None:
            _check_same_config(out, stored_config(out), config)
        elif CONFIG in before and SWEEP not in before:
            raise SeqrecError(f"{out} holds a run without a sweep; choose another --out, or delete it")
        if _holds_other_files(out, before):
            raise SeqrecError(f"{out} holds files that are not a run's; give --out a new or empty folder")
        remove_partial(out)
        try:
            yield lease
        except BaseException as error:
            with suppress(OSError, LeaseLost):
                lease.check()
                _tidy(out, before, error)
            raise


def _holds_other_files(out: Location, names: set[str]) -> bool:
    """Beside a config.yaml, which may be a copy, only what the run would replace or delete matters."""
    if CONFIG not in names:
        return bool(names - {DATASET, SWEEP})
    staged = names_in(out / CHECKPOINTS) | names_in(out / CURVES)
    saved = names_in(out / MODEL) | names_in(out / HELD_OUT_MODEL)
    return not is_finished(out) and bool(
        any(not name.startswith(("stage-", "refit-")) for name in staged)
        or saved - FILES
        or (names & {METRICS, SCORES} and not saved)
    )


def remove_partial(out: Location) -> None:
    """Delete what a killed process was in the middle of writing."""
    for path in filter(storage.is_partial, [*storage.listing(out), *storage.listing(out / CHECKPOINTS)]):
        storage.remove(path)
    if isinstance(out, storage.S3Path):
        abort_uploads(out)


def _tidy(out: Location, before: set[str], error: BaseException) -> None:
    remove_partial(out)
    progress = {CONFIG, SCORED_DATASET, CHECKPOINTS, CURVES}
    doomed = (progress | {DATASET, MODEL, HELD_OUT_MODEL, METRICS, SCORES}) - before
    if isinstance(error, Diverged) and not is_finished(out):
        doomed |= progress
    elif is_finished(out) or names_in(out / CHECKPOINTS):
        doomed &= {DATASET} if CONFIG in before else set()
    if not isinstance(error, Exception) or names_in(out / SWEEP):  # nothing was wrong with the dataset
        doomed -= {DATASET}
    for name in sorted(doomed, key=CONFIG.__eq__):  # it says whose the others are, so it goes last
        storage.remove(out / name)


def mark_finished(out: Location, dataset: Dataset) -> None:
    where = str(dataset.path).removeprefix(f"{out}/")
    RunManifest(dataset=where, dataset_hash=dataset.hash).write(out)
    remove_partial(out)
    storage.remove(out / CHECKPOINTS)


def record_config(
    out: Location, config: Config, dataset: Dataset, parent: Mapping[str, Any] | None = None
) -> None:
    """Write the resolved config, or check that the one there is this, for this dataset and warm start."""
    if (out / CONFIG).exists():
        stored = stored_config(out)
        provenance = stored["provenance"]
        if provenance.get("dataset_hash") != dataset.hash:
            raise SeqrecError(f"{out} holds a run on another dataset; choose another --out, or delete it")
        _check_same_config(out, stored, config)
        earlier = provenance.get("from") or {}
        if earlier.get("checksum") != (parent or {}).get("checksum"):
            raise SeqrecError(
                f"{out} holds a run that started from {earlier.get('run', 'no other run')}, "
                "which is not this --from; choose another --out, or delete it"
            )
        return
    versions = {"seqrec": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    provenance = {
        "dataset_hash": dataset.hash,
        "last_times": dataset.manifest.last_times,
        "from": parent,
        "versions": versions,
    }
    content = config.model_dump() | {"provenance": provenance}
    with storage.staged(out / CONFIG) as scratch:
        scratch.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")


def check_same(out: Location, kind: str, stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> None:
    old, new = flat(stored), flat(wanted)
    for key in new | old:
        if old.get(key) != new.get(key):
            raise SeqrecError(
                f"{out} holds a {kind} with other settings "
                f"({key} is {old.get(key)!r}, not {new.get(key)!r}); choose another --out, or delete it"
            )


def stored_config(out: Location) -> dict[str, Any]:
    content = parse_yaml((out / CONFIG).read_bytes(), str(out / CONFIG))
    if not isinstance(content, dict) or not isinstance(content.get("provenance"), dict):
        raise SeqrecError(f"{out} holds a {CONFIG} that is not a run's; give --out a new or empty folder")
    return content


def _check_same_config(out: Location, stored: Mapping[str, Any], config: Config) -> None:
    """What is still left to the data is compared once the dataset is there."""
    earlier = Config.parse({key: value for key, value in stored.items() if key != "provenance"})
    config = config.settled_as(earlier, config.adapt)
    if is_finished(out):  # its lists can still be made the other way
        config = config.settled({"train.seen": earlier.train.seen})
    check_same(out, "run", earlier.model_dump(), config.model_dump())
