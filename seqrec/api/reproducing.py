"""From public data sets to a paper's tables."""

from typing import TYPE_CHECKING, Any

from seqrec import storage
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.reproduction.options import ReproduceOptions
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.reproduction.experiment import Reproduction


def reproduce(paper: str, data: PathLike, out: PathLike, **options: Any) -> "Reproduction":
    """Run the experiments of "ufrec" or "s2pnm", and print them beside the paper's figures.

    `studies`, `datasets`, `models`, and `seeds` (how many) or `seed` (which), choose a subset. `settings`
    change the recipes for a trial. `plan=True` stops after the cost, and `train=False` shows what is
    finished. With `workers` or another of `train`'s options for Ray, up to `concurrent_runs` go at once.
    No finished run is made again. docs/reproducing.md has the details.
    """
    from seqrec.reproduction import experiment

    given = {name: value for name, value in options.items() if value is not None}
    where, chosen = Placement.take(given), ReproduceOptions.parse(given)
    if chosen.concurrent_runs and not where.on_ray:
        raise SeqrecError("--concurrent-runs is for Ray; add --workers 1")
    return experiment.reproduce(paper, storage.resolve(data), storage.resolve(out), chosen, where)
