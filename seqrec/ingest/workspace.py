"""What reading a log works with: a temporary folder, threads, and a DuckDB that touches no file."""

import os
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import duckdb
import pyarrow as pa

from seqrec.errors import SeqrecError
from seqrec.scratch import scratch_folder

Task = TypeVar("Task")
Result = TypeVar("Result")

THREADS = min(os.cpu_count() or 1, 4)
"""Each holds a chunk or a partition in memory."""


@dataclass(frozen=True)
class Workspace:
    folder: Path
    stack: ExitStack
    """For what must last as long as the workspace."""
    pool: ThreadPoolExecutor

    def in_threads(self, function: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
        """The results in order. Only a few tasks are taken ahead, which bounds memory."""
        running: deque[Future[Result]] = deque()
        for task in tasks:
            running.append(self.pool.submit(function, task))
            if len(running) > THREADS:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def open_workspace() -> Iterator[Workspace]:
    with scratch_folder() as folder, ExitStack() as stack:
        try:
            yield Workspace(folder, stack, stack.enter_context(ThreadPoolExecutor(THREADS)))
        except (MemoryError, duckdb.OutOfMemoryException):
            raise SeqrecError("ran out of memory; preparing a large log takes up to 4 GB") from None


def save_table(table: pa.Table, path: Path) -> Path:
    """Put a table in the workspace's folder."""
    try:
        with pa.ipc.new_file(str(path), table.schema) as writer:
            writer.write_table(table)
    except OSError as error:
        raise SeqrecError(
            f"ran out of working space ({error}); free some in {tempfile.gettempdir()}, "
            "or set TMPDIR to a larger disk"
        ) from None
    return path


def load_table(path: Path) -> pa.Table:
    """Mapped into memory, so that only the parts in use are read."""
    with pa.memory_map(str(path)) as file:
        return pa.ipc.open_file(file).read_all()


def select(columns: Mapping[str, Any], query: str, *parameters: object) -> pa.Table:
    """The result of a query on the table `input`, which has those columns. It runs in the calling thread."""
    with _database(os.getpid()).cursor() as db:
        db.execute("SET enable_progress_bar = false")
        db.register("input", pa.table(dict(columns)).__arrow_c_stream__())
        try:
            return db.sql(query, params=parameters).to_arrow_table()
        except RuntimeError as error:
            if str(error) == "Query interrupted":  # How DuckDB reports Ctrl-C.
                raise KeyboardInterrupt from None
            raise


@cache
def _database(_process: int) -> duckdb.DuckDBPyConnection:
    off = "autoinstall_known_extensions", "autoload_known_extensions", "python_enable_replacements"
    db = duckdb.connect(config={**dict.fromkeys(off, False), "temp_directory": "", "threads": 1})
    db.execute("SET GLOBAL TimeZone = 'UTC'; SET GLOBAL Calendar = 'gregorian'")
    return db
