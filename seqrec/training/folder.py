"""A run's folder while it is being made: who may write there, and what is left after a failure."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from filelock import FileLock, Timeout

from seqrec import storage
from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import Diverged, SeqrecError
from seqrec.recipes import parse_yaml
from seqrec.version import __version__

CONFIG = "config.yaml"
CHECKPOINTS = "checkpoints"
DATASET = "dataset"
LOCK = ".lock"
MODEL = "model"
HELD_OUT_MODEL = "held-out-model"


def is_finished(out: Path) -> bool:
    return (out / storage.MANIFEST).exists()


@contextmanager
def claimed(out: Path, config: Config) -> Iterator[None]:
    """Refuse a folder that holds anything but this same run. On failure, leave only what can be resumed."""
    existed = out.exists()
    if existed and not out.is_dir():
        raise SeqrecError(f"{out} is a file; give --out a new or empty folder")
    out.mkdir(parents=True, exist_ok=True)
    try:
        with _locked(out), _tidied(out, config):
            yield
    finally:
        if not existed and not any(out.iterdir()):
            out.rmdir()


@contextmanager
def _locked(out: Path) -> Iterator[None]:
    """The system releases the lock of a process that is killed."""
    try:
        lock = FileLock(out / LOCK).acquire(blocking=False)
    except Timeout:
        raise SeqrecError(
            f"another seqrec command is writing {out}; wait for it, or choose another --out"
        ) from None
    with lock:
        try:
            yield
        finally:
            storage.remove(out / LOCK)


@contextmanager
def _tidied(out: Path, config: Config) -> Iterator[None]:
    before = {path for path in out.glob("*") if not storage.is_partial(path)} - {out / LOCK}
    if out / CONFIG in before:
        _check_same_settings(out, config)
    elif before - {out / DATASET}:
        raise SeqrecError(f"{out} holds files that are not a run's; give --out a new or empty folder")
    _remove_partial(out)
    try:
        yield
    except BaseException as error:
        _remove_partial(out)
        doomed = {out / CONFIG, out / DATASET, out / CHECKPOINTS} - before
        if isinstance(error, Diverged) and not is_finished(out):
            doomed |= {out / CONFIG, out / CHECKPOINTS}
        elif is_finished(out) or any((out / CHECKPOINTS).glob("*")):
            doomed &= {out / DATASET} if out / CONFIG in before else set()
        if not isinstance(error, Exception):  # interrupted: nothing was wrong with the dataset
            doomed -= {out / DATASET}
        for path in doomed:
            storage.remove(path)
        raise


def mark_finished(out: Path, dataset: Dataset) -> None:
    # Relative where the dataset is inside the run, so that the folder can be moved.
    where = dataset.path.relative_to(out) if dataset.path.is_relative_to(out) else dataset.path
    storage.write_manifest(out, "run", {"dataset": str(where), "dataset_hash": dataset.hash})
    storage.remove(out / CHECKPOINTS)


def record_config(out: Path, config: Config, dataset: Dataset) -> None:
    """Write the resolved config, or check that the one already there is for this dataset."""
    if (out / CONFIG).exists():
        if _stored(out).get("provenance", {}).get("dataset_hash") != dataset.hash:
            raise SeqrecError(f"{out} holds a run on another dataset; choose another --out, or delete it")
        return
    versions = {"seqrec": __version__, "torch": str(torch.__version__), "numpy": np.__version__}
    content = config.model_dump() | {"provenance": {"dataset_hash": dataset.hash, "versions": versions}}
    with storage.staged(out / CONFIG) as scratch:
        scratch.write_text(yaml.safe_dump(content, sort_keys=False), encoding="utf-8")


def _remove_partial(out: Path) -> None:
    """Delete what a killed process was in the middle of writing."""
    for path in filter(storage.is_partial, [*out.glob("*"), *(out / CHECKPOINTS).glob("*")]):
        storage.remove(path)


def _stored(out: Path) -> dict[str, Any]:
    content = parse_yaml((out / CONFIG).read_bytes(), str(out / CONFIG))
    if not isinstance(content, dict) or "provenance" not in content:
        raise SeqrecError(f"{out} holds a {CONFIG} that is not a run's; give --out a new or empty folder")
    return content


def _check_same_settings(out: Path, config: Config) -> None:
    stored = _stored(out)
    del stored["provenance"]
    old, new = _flat(Config.parse(stored).model_dump()), _flat(config.model_dump())
    for key in new | old:
        if old.get(key) != new.get(key):
            raise SeqrecError(
                f"{out} holds a run with other settings ({key} is {old.get(key)!r}, not {new.get(key)!r}); "
                "choose another --out, or delete it"
            )


def _flat(values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    flat = {}
    for key, value in values.items():
        flat.update(_flat(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value})
    return flat
