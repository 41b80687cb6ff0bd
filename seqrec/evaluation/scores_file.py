"""A run's outcomes as Parquet: written a shard at a time, and read without the model."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec import storage
from seqrec.data.histories import ranges
from seqrec.data.shards import Part
from seqrec.errors import SeqrecError
from seqrec.evaluation.outcomes import Outcomes
from seqrec.storage import Location


@contextmanager
def writing_scores(path: Location) -> Iterator[Callable[[Part, Outcomes], None]]:
    """The file appears when the block ends."""
    with storage.staged(path) as scratch, ExitStack() as stack:
        writer = None

        def keep(part: Part, outcomes: Outcomes) -> None:
            nonlocal writer
            table = pa.table({"part": pa.repeat(part, len(outcomes)), **outcomes.columns})
            if writer is None:
                writer = stack.enter_context(pq.ParquetWriter(scratch, table.schema, compression="zstd"))
            if len(table):
                writer.write_table(table)

        yield keep


def read_scores(path: Location, part: Part) -> Outcomes:
    pieces = []
    try:
        with storage.open_input(path) as source:
            file = pq.ParquetFile(source, pre_buffer=True)
            for number in range(file.num_row_groups):
                if file.metadata.row_group(number).column(0).statistics.min == part:
                    table = file.read_row_group(number, file.schema.names[1:], use_threads=False)
                    pieces.append(Outcomes({n: table[n].to_numpy() for n in table.column_names}))
            return _migrated(Outcomes.joined(pieces), file.metadata.metadata or {})
    except (OSError, LookupError, pa.ArrowInvalid) as error:
        if "AWS Error" in str(error):  # the storage is at fault, not the file
            raise
        raise SeqrecError(f"{path} is damaged ({error}); delete it, and the model is scored anew") from None


def _migrated(outcomes: Outcomes, notes: dict[bytes, bytes]) -> Outcomes:
    """The first release stored each history's length at the cut, and whether each event had its own list."""
    if notes.get(b"one_list") != b"False" or "rank_all" not in outcomes.columns:
        return outcomes
    return Outcomes(outcomes.columns | {"history": outcomes.columns["history"] + ranges(0, outcomes.sizes)})
