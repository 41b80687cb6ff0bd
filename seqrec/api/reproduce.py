"""From public data sets to a paper's tables."""

from typing import Any

from seqrec import storage
from seqrec.api.options import REPRODUCE
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.options import keywords
from seqrec.reproduction import experiment
from seqrec.reproduction.options import ReproduceOptions
from seqrec.storage import PathLike


@keywords(REPRODUCE)
def reproduce(paper: str, data: PathLike, out: PathLike, **options: Any) -> experiment.Reproduction:
    """Run the experiments of "ufrec" or "s2pnm", and print them beside the paper's figures.

    No finished run is made again. With `workers` or another option for Ray, several runs go at once.
    """
    where, chosen = Placement.among(options), ReproduceOptions.among(options)
    if chosen.concurrent_runs and not where.on_ray:
        raise SeqrecError("--concurrent-runs is for Ray; add --workers 1")
    return experiment.reproduce(paper, storage.resolve(data), storage.resolve(out), chosen, where)
