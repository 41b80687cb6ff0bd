"""The result of checking a cluster file."""

from dataclasses import dataclass, field

from seqrec.distributed.capacity import NodeType, describe, room
from seqrec.distributed.placement import Placement


@dataclass
class ClusterCheck:
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    head: NodeType | None = None
    """None if the file is too faulty to tell its nodes."""
    workers: list[NodeType] = field(default_factory=list)
    max_workers: int | None = None
    """The limit on worker nodes of all types together."""
    unstated: list[str] = field(default_factory=list)
    """Node types with resources that only the running cluster knows."""
    fits: bool | None = None
    """Whether the job can ever be scheduled. None without a job, or if the file does not tell."""
    schedule: str = ""
    """That answer in words."""

    @property
    def ok(self) -> bool:
        return not self.problems and self.fits is not False

    def place(self, placement: Placement) -> None:
        """Pack the job's workers on the head and on as many other nodes as may be started."""
        if self.head is None:
            return
        bundle, least, most = placement.bundle, placement.min_workers, placement.max_workers
        available = room([self.head], bundle) + room(self.workers, bundle, self.max_workers)
        sizes = f"it needs {describe(least, bundle)}, and the cluster at its largest holds {available}"
        if available >= least:
            self.fits, self.schedule = True, f"The job can be scheduled: {sizes}."
            if available < most:
                self.warnings.append(f"the job will never grow to its {most} workers")
        elif self.unstated:
            self.problems.append(
                f"cannot tell whether the job fits; state the CPU and GPU of {', '.join(self.unstated)}"
            )
        else:
            fix = "Ask for fewer workers or allow more nodes" if available else "No node type is large enough"
            self.fits, self.schedule = False, f"The job can never be scheduled: {sizes}. {fix}."
