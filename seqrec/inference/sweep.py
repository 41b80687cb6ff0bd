"""A finished sweep."""

from functools import cached_property

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.artifacts.manifests import SweepManifest
from seqrec.inference.run import Run

BEST, TABLE = "best", "trials.parquet"


class Sweep(storage.Stored):
    manifest_type = SweepManifest
    manifest: SweepManifest

    @cached_property
    def trials(self) -> pa.Table:
        """A row for each trial, with its validation scores."""
        with storage.open_input(self.path / TABLE) as file:
            return pq.read_table(file)

    @cached_property
    def best(self) -> Run:
        """The winner, which alone was scored on the test part."""
        return Run.open(self.path / BEST)
