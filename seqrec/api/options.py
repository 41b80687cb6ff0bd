"""The options of the commands that train, and which options each command takes."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from seqrec.distributed.placement import Placement
from seqrec.evaluation.options import CompareOptions
from seqrec.inference.options import LISTS, ListOptions
from seqrec.ingest.options import DownloadOptions, PrepareOptions
from seqrec.options import PYTHON_ONLY, Changes, Flag, Options, declared
from seqrec.reproduction.options import ReproduceOptions
from seqrec.server.options import ServeOptions
from seqrec.tuning.options import SearchOptions


class ModelOptions(Options):
    """What is trained."""

    model: Annotated[Any, Flag("NAME|FILE", path=True)] = None
    """A recipe that `seqrec models` lists, NAME+uf, or a YAML file. By default best, or s2pnm for ratings."""
    task: Literal["ranking", "rating"] | None = None
    """Whether to rank items or to predict ratings. By default, ranking."""
    seed: NonNegativeInt | None = None
    """Seeds the weights, the data order and dropout. By default 0."""
    settings: Changes = Field(default_factory=dict)
    """Change a setting of the recipe, such as train.epochs."""
    from_run: Annotated[Any, Flag("RUN", "--from", path=True)] = None
    """Start from this run's weights, and by default with its recipe."""
    refit: bool = True
    """After testing, train the model that is served on all events."""
    report: bool = True
    """Write report.html."""

    @property
    def changes(self) -> dict[str, Any]:
        """To the recipe's settings."""
        return self.settings | self.model_dump(include={"task", "seed"}, exclude_none=True)


class RoundOptions(Options):
    """The round."""

    command: Annotated[Literal["retrain"], PYTHON_ONLY] = "retrain"
    """In a job file, makes the job a round, whichever of `run` and `retrain` starts it."""
    warm: bool = True
    """Start from the published model."""
    gate: Literal["better", "significant"] = "better"
    """Publish on a higher mean, or only on a significant gain."""
    keep: PositiveInt | None = None
    """How many published versions to keep. By default as in the last round, or 5."""


PLACEMENT = declared(Placement)
PREPARE = declared(PrepareOptions) | declared(Placement, only={"address"})
DOWNLOAD = declared(DownloadOptions) | PREPARE
TRAIN = declared(ModelOptions, Placement, but={"refit"})
TUNE = declared(SearchOptions, ModelOptions, Placement, but={"refit", "from_run"})
RUN = declared(ModelOptions) | declared(ListOptions, only={"k", "seen"}) | declared(PrepareOptions) | TUNE
_NOT_IN_A_ROUND = {"from_run", "fresh_from", "split_column", *SearchOptions.model_fields}
RETRAIN = declared(RoundOptions) | {name: RUN[name] for name in RUN if name not in _NOT_IN_A_ROUND}
RECOMMEND = LISTS | declared(Placement, but={"checkpoint_seconds"})
COMPARE = declared(CompareOptions)
SERVE = declared(ServeOptions)
REPRODUCE = declared(ReproduceOptions, Placement)
CHECK_CLUSTER = declared(Placement, only={"workers", "gpus_per_worker", "cpus_per_worker"})
