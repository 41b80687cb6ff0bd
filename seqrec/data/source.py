"""What every reader of a log format delivers.

A reader fills the table `raw`, which has a text column for each role found (`user`, `item`, `time`,
`rating`) and a row for each row of the log, in order, so that `rowid` is the row's position.
"""

from collections.abc import Callable
from dataclasses import dataclass

from seqrec.errors import SeqrecError


@dataclass(frozen=True)
class Source:
    name: str
    columns: dict[str, str]
    """The name of each role's column; its number where there is no header."""
    unused: list[str]
    locate: Callable[[int], str]
    """From a `rowid` of `raw` to the file and the line or row, for messages."""

    def error_at(self, row: int, problem: str) -> SeqrecError:
        return SeqrecError(f"{self.locate(row)}: {problem}")


def describe_source(
    name: str, names: list[str], chosen: dict[str, int], locate: Callable[[int], str]
) -> Source:
    """The source whose columns are `names`, of which the roles take the positions `chosen`."""
    unused = [column for position, column in enumerate(names) if column and position not in chosen.values()]
    return Source(name, {role: names[position] for role, position in chosen.items()}, unused, locate)
