"""Checking a cluster file, and whether a job fits on it."""

from typing import TYPE_CHECKING, Any

from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.jobs import read_job
from seqrec.storage import PathLike

if TYPE_CHECKING:
    from seqrec.clusters.findings import ClusterCheck


def check_cluster(file: PathLike, job: PathLike | None = None, **placement: Any) -> "ClusterCheck":
    """Check a file for `ray up` or for KubeRay offline, and say whether a job can ever be scheduled on it.

    The job is a job file, or `workers`, `gpus_per_worker` and `cpus_per_worker`, which override the file's.
    """
    from seqrec.clusters import check_file
    from seqrec.clusters.documents import closest, unknown

    options = {} if job is None else read_job(job, expand=False)
    stated = Placement.take(options).given()
    for key in options:
        if closest(key, Placement.model_fields):  # It would be checked as a smaller job.
            raise SeqrecError(unknown(str(job), key, Placement.model_fields))
    wanted = Placement.parse(stated | placement)
    found = check_file(file)
    if job is not None or placement:
        found.place(wanted)
    return found
