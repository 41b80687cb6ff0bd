"""Checking a cluster file, and whether a job fits on it."""

from typing import Any

from seqrec.api.jobs import read_job
from seqrec.api.options import CHECK_CLUSTER, PLACEMENT
from seqrec.clusters import check_file
from seqrec.clusters.findings import ClusterCheck
from seqrec.distributed.placement import Placement
from seqrec.options import keywords
from seqrec.storage import PathLike


@keywords(CHECK_CLUSTER, unlisted=PLACEMENT)
def check_cluster(file: PathLike, job: PathLike | None = None, **options: Any) -> ClusterCheck:
    """Check a file for `ray up` or for KubeRay offline, and say whether a job can ever be scheduled on it.

    The job is a job file, or the options, which override the file's.
    """
    wanted = Placement.among(({} if job is None else read_job(job)) | options)
    found = check_file(file)
    if job is not None or options:
        found.place(wanted)
    return found
