"""Where training runs. A run can resume under other settings. Importing this does not import Ray."""

from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat, field_validator

from seqrec.distributed import inside_job
from seqrec.options import Flag, Options


class Placement(Options):
    """Where it runs."""

    workers: Annotated[tuple[int, int] | None, Flag("N|MIN:MAX")] = None
    """Run on Ray with this many workers, or elastically with any number in a range."""
    gpus_per_worker: float | None = Field(None, ge=0, le=1)
    """GPUs for each Ray worker: one, or a share of one."""
    cpus_per_worker: PositiveFloat | None = None
    """CPUs, and so threads, for each Ray worker."""
    address: Annotated[str | None, Flag("HOST:PORT")] = None
    """A running Ray cluster."""
    checkpoint_seconds: NonNegativeFloat = 300
    """Write a checkpoint this often within an epoch."""
    wait_seconds: PositiveFloat = 1800
    """How long a cluster may take to add nodes."""

    @field_validator("workers", mode="before")
    @classmethod
    def _range(cls, given: Any) -> Any:
        if given is None:
            return None
        ends = [
            str(end).strip() for end in (given if isinstance(given, tuple | list) else str(given).split(":"))
        ]
        if (
            len(ends) not in (1, 2)
            or not all(map(str.isdecimal, ends))
            or not 0 < int(ends[0]) <= int(ends[-1])
        ):
            raise ValueError("give a number greater than 0, or MIN:MAX")
        return int(ends[0]), int(ends[-1])

    @property
    def on_ray(self) -> bool:
        """Whether workers or a cluster were asked for, or `ray job submit` started this process."""
        return bool(self.given().keys() - {"checkpoint_seconds", "wait_seconds"}) or inside_job()

    @property
    def min_workers(self) -> int:
        return self.workers[0] if self.workers else 1

    @property
    def max_workers(self) -> int:
        return self.workers[1] if self.workers else 1

    @property
    def bundle(self) -> dict[str, float]:
        """What each worker asks Ray for."""
        return {"CPU": self.cpus_per_worker or 1, "GPU": self.gpus_per_worker or 0}
