"""Commands that ask a finished run for results."""

import csv
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated, Any

import typer

import seqrec
from seqrec import console
from seqrec.cli.data import Encoding, ItemColumn, RatingColumn, TimeColumn, UserColumn, reading_options
from seqrec.cli.options import K, RunFolder, Seen, given, taking
from seqrec.cli.training import Address, Cpus, Gpus
from seqrec.errors import SeqrecError

if TYPE_CHECKING:
    from seqrec.inference.run import Run

commands = typer.Typer()

UserId = Annotated[str | None, typer.Option(metavar="ID", help="For this user only.")]
History = Annotated[str | None, typer.Option(metavar="ID,ID", help="For these items, oldest first.")]
OutFile = Annotated[str | None, typer.Option(metavar="FILE", help="Write a .parquet or .csv file.")]
LogFile = Annotated[str | None, typer.Option(metavar="FILE", help="Take the histories from this log.")]

SHOWN_GROUPS = 20
COUNTED_ROWS = 50_000
"""Past so many, no more results are made only to say how many were not shown."""


def _ids_file(what: str) -> Any:
    return typer.Option(metavar="FILE", help=f"{what} in a file: one id a line, CSV or Parquet.")


def offer_options(
    k: K = 10,
    allow: Annotated[list[str] | None, typer.Option(metavar="ID,ID", help="Offer only these items.")] = None,
    allow_file: Annotated[list[str] | None, _ids_file("Offer only the items")] = None,
    deny: Annotated[list[str] | None, typer.Option(metavar="ID,ID", help="Never offer these items.")] = None,
    deny_file: Annotated[list[str] | None, _ids_file("Never offer the items")] = None,
    where: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Offer only items with this attribute.")
    ] = None,
    where_not: Annotated[
        list[str] | None, typer.Option(metavar="NAME=VALUE", help="Never offer items with this attribute.")
    ] = None,
) -> None:
    """What a list may hold."""


def log_columns(
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    time_column: TimeColumn = None,
    rating_column: RatingColumn = None,
    event_column: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of event types, if not recognised.")
    ] = None,
) -> None:
    """The columns of --log."""


@commands.command()
@taking(offer_options, log_columns, reading_options)
def recommend(
    run: RunFolder,
    user: UserId = None,
    users: Annotated[str | None, _ids_file("For the users")] = None,
    history: History = None,
    log: LogFile = None,
    seen: Seen = None,
    at: Annotated[
        str | None, typer.Option(metavar="TIME", help="With model.times=query: the moment to recommend for.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Score every item, though there is an index.")
    ] = False,
    workers: Annotated[
        int | None, typer.Option(help="Make the lists on Ray, with this many workers.")
    ] = None,
    gpus_per_worker: Gpus = None,
    cpus_per_worker: Cpus = None,
    address: Address = None,
    out: OutFile = None,
    **options: Any,
) -> None:
    """Top-k lists for every user, some users, a typed history or a fresh log."""
    from seqrec.api.finished import listing

    finished = seqrec.load(run)
    offer = _offer(finished, options)
    who = {"user": user, "users": users, "log": log, "columns": _columns(log, options)}
    where = {
        "workers": workers,
        "gpus_per_worker": gpus_per_worker,
        "cpus_per_worker": cpus_per_worker,
        "address": address,
    }
    with listing(
        finished, _ids(history), seen=seen, at=at, exact=exact, **offer, **who, **given(where)
    ) as lists:
        _deliver(lists, out, SHOWN_GROUPS * offer["k"])


@commands.command()
@taking(offer_options)
def similar(
    run: RunFolder,
    item: Annotated[
        str | None, typer.Option(metavar="ID,ID", help="For these items. By default, all.")
    ] = None,
    out: OutFile = None,
    **options: Any,
) -> None:
    """The items most like each item, by the vectors that the model has learned."""
    finished = seqrec.load(run)
    offer = _offer(finished, options)
    _deliver(finished.similar_lists(_ids(item), **offer), out, SHOWN_GROUPS * offer["k"])


@commands.command()
@taking(log_columns, reading_options)
def index(
    run: RunFolder,
    recall: Annotated[
        float | None, typer.Option(help="The share of the exact lists' items to find. By default 0.97.")
    ] = None,
    log: LogFile = None,
    **options: Any,
) -> None:
    """Give a model with a large catalogue an approximate index, which makes its lists faster."""
    seqrec.load(run).build_index(log=log, columns=_columns(log, options), **given({"recall": recall}))


@commands.command()
def predict(
    run: RunFolder,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file with a user and an item column.")],
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    encoding: Encoding = None,
    out: OutFile = None,
) -> None:
    """Ratings for given users and items, from a run with --task rating."""
    columns = {"user": user_column, "item": item_column, "encoding": encoding}
    predicted = seqrec.load(run).predict(pairs, columns=columns)
    _deliver([predicted], out, SHOWN_GROUPS * 10)


@commands.command()
def atoms(
    run: RunFolder, user: UserId = None, history: History = None, k: K = 10, out: OutFile = None
) -> None:
    """S2PNM's dictionary: each atom's top items, or one user's heaviest atoms after each event."""
    finished = seqrec.load(run)
    everyone = user is None and history is None
    table = finished.atoms(k) if everyone else finished.atom_weights(_ids(history), user=user, k=k)
    _deliver([table], out, SHOWN_GROUPS * k)


def _ids(text: str | None) -> list[str] | None:
    if text is None:
        return None
    return [item.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for item in row]


def _offer(run: "Run[Any]", options: dict[str, Any]) -> dict[str, Any]:
    """Take the `offer_options` out of `options`, as the Python API wants them."""
    offer = {"k": options.pop("k")}
    for name in ("allow", "deny"):
        typed, files = options.pop(name) or [], options.pop(f"{name}_file") or []
        if typed or files:
            lists = [*map(_ids, typed), *(run.ids(file, name) for file in files)]
            offer[name] = [item for ids in lists for item in ids or ()]
    for name in ("where", "where_not"):
        offer[name] = {}
        for text in options.pop(name) or []:
            attribute, equals, value = text.partition("=")
            if not equals:
                raise SeqrecError(f"--{name.replace('_', '-')} takes NAME=VALUE, such as genres=Comedy")
            offer[name].setdefault(attribute.strip().casefold(), []).append(value)
    return offer


def _columns(log: str | None, options: dict[str, Any]) -> dict[str, Any]:
    if given(options) and log is None:
        raise SeqrecError(f"--{min(given(options)).replace('_', '-')} is for the file that --log gives")
    return {name.removesuffix("_column"): value for name, value in given(options).items()}


def _deliver(tables: Iterable[Any], out: str | None, shown: int) -> None:
    """Write Arrow tables to `out`, or print their first rows."""
    from seqrec.inference.output import write_tables

    if out is not None:
        write_tables(tables, out)
        return
    rows: list[dict[str, Any]] = []
    total, more = 0, ""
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
