"""From a log to a dataset."""

import logging
import os
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from seqrec import storage
from seqrec.api.options import DOWNLOAD, PLACEMENT, PREPARE
from seqrec.data.dataset import Dataset
from seqrec.distributed import inside_job
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.output import write_tables
from seqrec.ingest.log import Handling
from seqrec.ingest.options import DownloadOptions, PrepareOptions
from seqrec.ingest.partitions import Tables
from seqrec.ingest.prepare import prepare as prepare_log
from seqrec.ingest.public import fetch
from seqrec.ingest.readers.files import PATH_TYPES
from seqrec.ingest.rules import following
from seqrec.ingest.workspace import Workspace
from seqrec.options import keywords
from seqrec.storage import PathLike

if TYPE_CHECKING:  # Preparing alone imports no torch.
    from seqrec.artifacts.bundle import Description

CLUSTER_EVENTS = 200_000_000
"""Below this, sending the partitions out and Ray's cost for each step are not expected to pay."""


@keywords(PREPARE, unlisted=PLACEMENT)
def prepare(log: Any, out: PathLike, **options: Any) -> Dataset:
    """Turn a log (paths, folders or globs, an Arrow table or a data frame) into a dataset."""
    return prepare_for(None, None, log, out, options)


def prepare_for(
    task: str | None, earlier: "Description | None", log: Any, out: PathLike, options: dict[str, Any]
) -> Dataset:
    """For a model of that task, which may continue an `earlier` one, and then takes over its rules."""
    if task == "rating":  # Each rating is predicted alone.
        options = options | {"ties": options.get("ties") or "ordered"}
    placement, chosen, folder = Placement.among(options), PrepareOptions.among(options), storage.resolve(out)
    require_apart(log, folder)
    set_aside = None
    if chosen.bad_rows:
        file = storage.resolve(chosen.bad_rows)
        for other in [folder, *_paths(log)]:
            if f"{file}/".startswith(f"{storage.resolve(other)}/"):
                raise SeqrecError(f"--bad-rows must be a file of its own, outside {other}")
        set_aside = partial(write_tables, out=file)
    handling = Handling(set_aside, place=partial(_place, chosen, placement))
    follows = following(earlier.columns, earlier.filters) if earlier else None
    return prepare_log(log, folder, chosen, handling, follows)


def require_apart(log: Any, out: storage.Location) -> None:
    for path in _paths(log):
        if f"{out}/".startswith(f"{storage.resolve(path)}/") and not out.is_file():
            raise SeqrecError(f"what is written under {path} would be read as part of the log; move --out")


def _paths(log: Any) -> list[PathLike]:
    return [
        path for path in (log if isinstance(log, list | tuple) else [log]) if isinstance(path, PATH_TYPES)
    ]


@keywords(DOWNLOAD, unlisted=PLACEMENT)
def prepare_public(name: str, out: PathLike | None = None, **options: Any) -> Dataset:
    """Download a public log such as ml-1m, show its terms, and `prepare` it, by default into data/NAME."""
    source, preparing = DownloadOptions.among(options), PrepareOptions.among(options)
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "seqrec")
    if not isinstance(folder := storage.resolve(source.downloads or cache), Path):
        raise SeqrecError("--downloads is a folder on this machine")
    fetched = fetch(name, folder, source.mirror, items=source.titles and "items" not in options)
    given = fetched.options | preparing.given() | Placement.among(options).given()
    return prepare(fetched.log, out or Path("data", name), **given)


def _place(
    options: PrepareOptions, placement: Placement, local: Tables, events: int, work: Workspace
) -> Tables:
    """On Ray if several partitions were asked for, or if a large log meets a cluster."""
    on_cluster = placement.address or inside_job() or (placement.on_ray and os.environ.get("RAY_ADDRESS"))
    if options.partitions == 1 or not (options.partitions or (on_cluster and events >= CLUSTER_EVENTS)):
        if on_cluster and not options.partitions:
            logging.getLogger("seqrec").info(
                "Preparing in this process; --partitions N would use the cluster"
            )
        return local
    from seqrec.distributed.partitions import spread

    return work.stack.enter_context(spread(local, placement.address))
