"""Commands that ask a finished run for results."""

from collections.abc import Iterable
from typing import Annotated, Any

import typer

import seqrec
from seqrec import console
from seqrec.api.options import RECOMMEND
from seqrec.cli.flags import Commands, RunFolder
from seqrec.errors import SeqrecError
from seqrec.inference.options import DEFAULT_K, INDEXING, LISTS, SIMILAR, typed_ids
from seqrec.ingest.options import ColumnOptions, LogOptions
from seqrec.options import declared

SHOWN_GROUPS = 20
COUNTED_ROWS = 50_000
"""Past so many, no more results are made only to say how many were not shown."""
READING = {
    f"{name}_column" if option.group is ColumnOptions else name: option
    for name, option in declared(LogOptions).items()
}
"""Python's `columns`, as flags. Here --user is an id, so its column is --user-column."""

commands = Commands("Use a model")

OutFile = Annotated[str | None, typer.Option(metavar="FILE", help="Write a .parquet or .csv file.")]


@commands.taking(RECOMMEND | READING)
def recommend(run: RunFolder, out: OutFile = None, **options: Any) -> None:
    """Top-k lists for every user, some users, a typed history or a fresh log."""
    from seqrec.api.recommend import listing

    with listing(seqrec.load(run), _with_columns(options)) as lists:
        _deliver(lists, out, options.get("k", DEFAULT_K))


@commands.taking(SIMILAR)
def similar(
    run: RunFolder,
    item: Annotated[
        str | None, typer.Option(metavar="ID,ID", help="For these items. By default, all.")
    ] = None,
    out: OutFile = None,
    **options: Any,
) -> None:
    """The items most like each item, by the vectors that the model has learned."""
    tables = seqrec.load(run).similar_lists(None if item is None else typed_ids(item), **options)
    _deliver(tables, out, options.get("k", DEFAULT_K))


@commands.taking(INDEXING | READING)
def index(run: RunFolder, **options: Any) -> None:
    """Give a model with a large catalogue an approximate index, which makes its lists faster."""
    seqrec.load(run).build_index(**_with_columns(options))


@commands.taking({name: READING[name] for name in ("user_column", "item_column", "encoding")})
def predict(
    run: RunFolder,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file with a user and an item column.")],
    out: OutFile = None,
    **options: Any,
) -> None:
    """Ratings for given users and items, from a run with --task rating."""
    columns = {READING[name].name: value for name, value in options.items()}
    _deliver([seqrec.load(run).predict(pairs, columns=columns)], out, DEFAULT_K)


@commands.taking({name: LISTS[name] for name in ("user", "history", "k")})
def atoms(run: RunFolder, out: OutFile = None, **options: Any) -> None:
    """S2PNM's dictionary: each atom's top items, or one user's heaviest atoms after each event."""
    finished = seqrec.load(run)
    table = finished.atom_weights(**options) if options.keys() - {"k"} else finished.atoms(**options)
    _deliver([table], out, options.get("k", DEFAULT_K))


def _with_columns(options: dict[str, Any]) -> dict[str, Any]:
    """With the `READING` flags gathered under `columns`."""
    reading = [name for name in options if name in READING]
    if reading and "log" not in options:
        raise SeqrecError(f"--{reading[0].replace('_', '-')} is for the file that --log gives")
    columns = {READING[name].name: options.pop(name) for name in reading}
    return options | {"columns": columns}


def _deliver(tables: Iterable[Any], out: str | None, k: int) -> None:
    """Write Arrow tables to `out`, or print their first groups of `k` rows."""
    from seqrec.inference.output import write_tables

    if out is not None:
        write_tables(tables, out)
        return
    rows: list[dict[str, Any]] = []
    shown, total, more = SHOWN_GROUPS * k, 0, ""
    for table in tables:
        rows += table[: shown - len(rows)].to_pylist()
        if (total := total + len(table)) > max(shown, COUNTED_ROWS):
            more = " or more"
            break
    plain = not any(row.get("fallback") for row in rows)
    names = [name for name in table.column_names if name != "fallback" or not plain]
    console.show_rows(names, [{name: row[name] for name in names} for row in rows])
    if total > len(rows):
        console.messages.print(
            f"These are the first {len(rows):,} of {total:,}{more} rows; --out FILE writes them all."
        )
