"""What `run` and `retrain` are to do."""

from dataclasses import dataclass
from typing import Any, Self

from seqrec.api.options import ModelOptions
from seqrec.api.recommend import write_all_lists
from seqrec.api.report import report_once
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.inference.options import ListOptions
from seqrec.inference.run import Run
from seqrec.ingest.options import PrepareOptions
from seqrec.tuning.options import SearchOptions


@dataclass(frozen=True)
class Plan:
    """The options of `run`, checked and sorted by the step that takes them."""

    where: Placement
    own: ModelOptions
    search: SearchOptions
    lists: ListOptions
    preparing: dict[str, Any]

    @classmethod
    def parse(cls, options: dict[str, Any]) -> Self:
        own, search = ModelOptions.among(options), SearchOptions.among(options)
        if search.grid is None and search.given():
            raise SeqrecError(f"--{min(search.given()).replace('_', '-')} is for a sweep; give a --grid")
        if search.grid is not None and own.from_run is not None:
            raise SeqrecError("a sweep trains its models from the start; give --grid or --from, not both")
        preparing = PrepareOptions.among(options).given()
        return cls(Placement.among(options), own, search, ListOptions.among(options), preparing)

    @property
    def settings(self) -> dict[str, Any]:
        seen = {"train.seen": self.lists.seen} if self.lists.seen else {}
        return self.own.changes | seen

    def finish(self, finished: Run) -> None:
        """Write what goes with a trained model."""
        file = finished.path / "recommendations.parquet"
        write_all_lists(finished, file, self.where, k=self.lists.k)
        if self.own.report:
            report_once(finished.path)
