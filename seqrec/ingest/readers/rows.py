"""What every reader of a log format delivers, and the sizes past which input is refused."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.histories import offsets_of, ranges
from seqrec.ingest.columns import Sample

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
    sample: Sample = lambda position: []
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
    """Each row's `line` from 1, its `text` if it has one, its `fault` if it is malformed, and its values.

    A value is a text, or a list of values.
    """
    absent = pa.nulls(len(lines), pa.string())
    columns = {"text": absent if texts is None else texts, "fault": absent if faults is None else faults}
    columns |= values
    kinds = {name: values.type if is_listed(values) else pa.string() for name, values in columns.items()}
    return pa.table({"line": lines, **columns}, pa.schema({"line": pa.int64()} | kinds))


def is_listed(values: Any) -> bool:
    return hasattr(values, "type") and pa.types.is_list(values.type)


def unnested(table: pa.Table) -> pa.Table:
    """A row for each element of the items' lists, and one without an item for an empty list.

    Other lists are read in step with them, and single values are repeated.
    """
    while is_listed(table["item"]):
        lengths = pc.list_value_length(table["item"]).fill_null(0).to_numpy()
        counts, columns = np.maximum(lengths, 1), {}
        rows = np.repeat(np.arange(len(table)), counts)
        uneven = np.zeros(len(table), bool)
        for name in table.column_names:
            values = table[name].combine_chunks()
            if name == "text":  # It is as long as all its events, so each would make the table quadratic.
                columns[name] = pa.nulls(len(rows), pa.string())
            elif is_listed(values):
                own = values.value_lengths().fill_null(0).to_numpy()
                uneven |= (own != lengths) & (lengths > 0)
                absent = ranges(0, counts) >= own[rows]
                columns[name] = values.flatten().take(
                    pa.array(ranges(own.cumsum() - own, counts), mask=absent)
                )
            else:
                short = values if name == "line" else pc.utf8_slice_codeunits(values, 0, MAX_ID_LENGTH + 1)
                columns[name] = short.take(rows)
        columns["fault"] = pc.if_else(uneven[rows], "its lists differ in length", columns["fault"])
        table = pa.table(columns)
    return table


def inside(lists: pa.Array, elements: pa.Array) -> pa.Array:
    """Lists like these, of other `elements`."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    return pa.ListArray.from_arrays(pa.array(offsets_of(lengths), pa.int32()), elements)
