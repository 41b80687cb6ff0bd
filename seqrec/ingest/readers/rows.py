"""What every reader of a log format delivers, and the sizes past which input is refused."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

MAX_LINE = 1_000_000  # characters
MAX_ID_LENGTH = 1_000  # characters
MAX_HISTORY = 1_000_000  # events of one user


@dataclass(frozen=True)
class Rows:
    """One file or table, opened and not yet read."""

    names: list[str]
    """Of its columns, or "1", "2"... without a header; then those that its folders stand for."""
    chosen: dict[str, int]
    """The position in `names` of each role's column."""
    tables: Iterator[pa.Table]
    """From `rows_table`, in order, without the roles that folders fill."""
    unit: str = "line"
    layout: str | None = None
    """The value of `--layout` that was recognised, which then holds for the log's other files."""
    notes: list[str] = field(default_factory=list)
    """What the user should be told about how it is read."""
    text_ids: list[str] = field(default_factory=list)
    """Of "user" and "item", those whose column has a type other than integers. A text file has no types."""

    @property
    def columns(self) -> dict[str, str]:
        return {role: self.names[position] for role, position in self.chosen.items()}

    @property
    def unused(self) -> list[str]:
        return [name for n, name in enumerate(self.names) if name and n not in self.chosen.values()]


def rows_table(lines: Any, values: Mapping[str, Any], texts: Any = None, faults: Any = None) -> pa.Table:
    """Each row's `line` from 1, its `text` if it has one, its `fault` if it is malformed, and its values."""
    absent = pa.nulls(len(lines), pa.string())
    columns = {"text": absent if texts is None else texts, "fault": absent if faults is None else faults}
    columns |= values
    schema = pa.schema({"line": pa.int64()} | dict.fromkeys(columns, pa.string()))
    return pa.table({"line": lines, **columns}, schema)
