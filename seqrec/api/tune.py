"""From a dataset to a sweep."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from seqrec import storage
from seqrec.api.options import TUNE, ModelOptions
from seqrec.api.report import report_once
from seqrec.api.train import default_model, train_run
from seqrec.artifacts.run_folder import claimed, held
from seqrec.data.dataset import Dataset
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.sweep import BEST, Sweep
from seqrec.options import keywords
from seqrec.storage import Location, PathLike
from seqrec.storage.lease import Lease
from seqrec.tuning.grid import BUILT_IN, Grid, load_grid
from seqrec.tuning.ledger import Trial
from seqrec.tuning.options import SearchOptions
from seqrec.tuning.search import Search


@keywords(TUNE)
def tune(dataset: PathLike, out: PathLike, grid: Any, **options: Any) -> Sweep:
    """Try every point of a grid on validation, and test the winner once. Repeating a stopped call resumes it.

    `grid` is "ufrec", "s2pnm", a YAML file, or a mapping such as {"train.learning_rate": [0.001, 0.003]}.
    The options that `train` has too apply to each trial.
    """
    own, where, search = ModelOptions.among(options), Placement.among(options), SearchOptions.among(options)
    points = grid_of(grid, own.model, own.changes, search)
    folder, data = storage.resolve(out), Dataset.open(dataset)
    with (
        held(folder) as lease,
        searched(points, data, folder, lease, search, where) as winner,
        claimed(folder / BEST, winner.config) as best,
    ):
        train_run(winner.config, data, best, where, refit=False, start=winner.folder)
    if own.report:
        report_once(folder)
    return Sweep.open(folder)


def grid_of(grid: Any, model: PathLike | None, settings: Mapping[str, Any], search: SearchOptions) -> Grid:
    """A built-in grid is for the recipe of its name, unless another is given."""
    usual = grid if isinstance(grid, str) and grid in BUILT_IN else default_model(settings)
    return load_grid(grid, model or usual, settings, search.seeds)


@contextmanager
def searched(
    grid: Grid,
    dataset: Dataset,
    folder: Location,
    lease: Lease,
    options: SearchOptions,
    placement: Placement,
) -> Iterator[Trial]:
    """The winner of a sweep in `folder`. The sweep is finished once the block has made it a run."""
    search = Search(grid, dataset, folder, lease, options)
    try:
        winner = search.winner(placement)
    except SeqrecError:
        with suppress(OSError):
            search.abandon_if_empty()
        raise
    yield winner
    search.finish()
