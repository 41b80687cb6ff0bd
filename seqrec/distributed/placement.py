"""Where training runs. A run can resume under other settings. Importing this does not import Ray."""

from pydantic import Field, PositiveFloat, PositiveInt

from seqrec.distributed import inside_job
from seqrec.settings import Settings


class Placement(Settings):
    workers: PositiveInt | None = None
    gpus_per_worker: float | None = Field(None, ge=0, le=1)
    cpus_per_worker: PositiveFloat | None = None
    address: str | None = None

    @property
    def on_ray(self) -> bool:
        """Whether any of these was given, or `ray job submit` started this process."""
        return any(value is not None for _, value in self) or inside_job()
