"""The options of `run` and `retrain`, from keywords and a job file."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from seqrec import storage
from seqrec.api.finished import write_all_lists
from seqrec.api.judging import report_once
from seqrec.api.training import changes
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.ingest.options import PrepareOptions
from seqrec.settings import Settings
from seqrec.storage import Location, PathLike
from seqrec.tuning.options import SearchOptions

if TYPE_CHECKING:
    from seqrec.inference.lists import ListOptions
    from seqrec.inference.run import Run


class RunOptions(Settings):
    model: Any = None
    task: str | None = None
    seed: int | None = None
    settings: dict[str, Any] | None = None
    grid: Any = None
    refit: bool = True
    from_run: Any = None
    report: bool = True


@dataclass(frozen=True)
class Plan:
    """The options of `run`, checked and sorted by the step that takes them."""

    where: Placement
    own: RunOptions
    search: SearchOptions
    lists: "ListOptions"
    preparing: dict[str, Any]

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        from seqrec.inference.lists import ListOptions

        options = {"k": 10} | given
        where, own = Placement.take(options), RunOptions.take(options)
        search, lists = SearchOptions.take(options), ListOptions.take(options)
        PrepareOptions.parse(options)
        if own.grid is None and search.model_fields_set:
            option = min(search.model_fields_set).replace("_", "-")
            raise SeqrecError(f"--{option} is for a sweep; give a --grid")
        if own.grid is not None and own.from_run is not None:
            raise SeqrecError("a sweep trains its models from the start; give --grid or --from, not both")
        return cls(where, own, search, lists, options)

    @property
    def settings(self) -> dict[str, Any]:
        seen = {"train.seen": self.lists.seen} if self.lists.seen else {}
        return changes(self.own.settings, self.own.task, self.own.seed) | seen

    def finish(self, finished: "Run") -> None:
        """Write what goes with a trained model."""
        file = finished.path / "recommendations.parquet"
        write_all_lists(finished, file, self.where, k=self.lists.k)
        if self.own.report:
            report_once(finished.path)


def gathered(
    log: Any, out: PathLike | None, job: PathLike | None, given: dict[str, Any]
) -> tuple[Any, Location, dict[str, Any]]:
    """The log, the folder and the other options. Those that are given override the job file's."""
    from seqrec.jobs import expanded, read_job

    given = given | {name: value for name, value in {"log": log, "out": out}.items() if value is not None}
    stated = {} if job is None else read_job(job, expand=False)
    options = expanded({key: value for key, value in stated.items() if key not in given}) | given
    if isinstance(stated.get("settings"), dict) and given.get("settings"):
        options["settings"] = stated["settings"] | dict(given["settings"])
    if "log" not in options or "out" not in options:
        raise SeqrecError("give a log and --out, or a --job file that has `log` and `out`")
    return options.pop("log"), storage.resolve(options.pop("out")), options
