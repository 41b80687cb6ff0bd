"""Opening a finished run, and writing its lists."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Literal, overload

import pyarrow as pa

from seqrec.api.options import PLACEMENT, RECOMMEND
from seqrec.distributed.placement import Placement
from seqrec.inference.output import write_tables
from seqrec.inference.run import Run
from seqrec.options import keywords
from seqrec.storage import PathLike

if TYPE_CHECKING:
    import pandas as pd

RAY_SECONDS = 60
"""Lists that one core makes sooner than this are not worth starting Ray's workers for."""

logger = logging.getLogger("seqrec")


@overload
def load(run: PathLike, *, frames: Literal[False] = False) -> Run[pa.Table]: ...
@overload
def load(run: PathLike, *, frames: Literal[True]) -> "Run[pd.DataFrame]": ...
def load(run: PathLike, *, frames: bool = False) -> Run[Any]:
    """Open a finished run, or a model folder alone. With `frames`, its results are pandas data frames."""
    return Run.open(run, frames)


@keywords(RECOMMEND, unlisted=PLACEMENT)
def recommend(run: PathLike, out: PathLike, **options: Any) -> None:
    """Write a run's lists to a .parquet or .csv file, whole or not at all.

    The lists are those of `Run.recommend`. With any of `workers`, `gpus_per_worker`, `cpus_per_worker` or
    `address`, or inside a Ray job, Ray Data makes them.
    """
    with listing(load(run), options) as tables:
        write_tables(tables, out)


@contextmanager
def listing(run: Run[Any], options: dict[str, Any]) -> Iterator[Iterator[pa.Table]]:
    """What `Run.lists` gives, from this process or from Ray."""
    placement = Placement.among(options)
    lister, pieces = run.work(options)
    if options.get("seen") is None:
        logger.info(
            f"Lists {run.bundle.description.seen} the items already in a history; --seen changes that"
        )
    if lister.index:
        logger.info("Lists come from the model's approximate index; --exact scores every item")
    if not placement.on_ray or any(options.get(name) is not None for name in ("history", "events", "user")):
        yield map(lister.table, pieces)
        return
    from seqrec.distributed.lists import on_ray

    with on_ray(lister, pieces, placement) as tables:
        yield tables


def write_all_lists(run: Run[Any], out: PathLike, placement: Placement, **options: Any) -> None:
    """Every user's lists: on the Ray that the run was trained on, if that should pay, or else here."""
    manifest = run.dataset.manifest
    seconds = manifest.users * (5e-5 + 2e-9 * manifest.items)
    if seconds > RAY_SECONDS and (placement.max_workers > 1 or placement.gpus_per_worker):
        recommend(run, out, **placement.given(), **options)
    else:
        run.write_recommendations(out, **options)
