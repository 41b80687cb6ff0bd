"""Commands that make datasets."""

from typing import Annotated, Any, Literal

import typer

import seqrec
from seqrec.cli.options import Out, given, taking

commands = typer.Typer()


def _column(holds: str) -> Any:
    return typer.Option(metavar="COLUMN", help=f"The column of {holds}, if not recognised.")


UserColumn = Annotated[str | None, _column("users")]
ItemColumn = Annotated[str | None, _column("items")]
TimeColumn = Annotated[str | None, _column("times")]
RatingColumn = Annotated[str | None, _column("ratings")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="If not UTF-8, such as cp1252.")]
Ids = Annotated[str | None, typer.Option(metavar="ID,ID", help="Drop the events of these ids.")]
Split = Annotated[
    str | None, typer.Option(help="time (the default with a time column), leave-one-out or user-fraction.")
]


def reading_options(
    encoding: Encoding = None,
    dates: Annotated[
        Literal["day-first", "month-first"] | None, typer.Option(help="For dates such as 01/02/2024.")
    ] = None,
    layout: Annotated[
        Literal["events", "histories"] | None, typer.Option(help="What a line holds, if not recognised.")
    ] = None,
    keep_events: Annotated[
        str | None, typer.Option(metavar="TYPE,TYPE", help="Keep these types only.")
    ] = None,
    min_rating: Annotated[float | None, typer.Option(help="Drop events rated lower, or not at all.")] = None,
    drop_users: Ids = None,
    drop_items: Ids = None,
) -> None:
    """How any log is read, apart from its columns."""


def _column_options(
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    rating: RatingColumn = None,
    date: Annotated[str | None, _column("dates beside times of day")] = None,
    tiebreak: Annotated[str | None, _column("numbers that order the events of one time")] = None,
    event: Annotated[str | None, _column("event types")] = None,
) -> None: ...


def _dataset_options(
    bad_rows: Annotated[
        str | None, typer.Option(metavar="FILE", help="Set malformed rows aside in this .csv or .parquet.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="DATE", help="Drop events before this.")] = None,
    until: Annotated[str | None, typer.Option(metavar="DATE", help="Drop events from this on.")] = None,
    drop_duplicates: Annotated[
        bool | None, typer.Option("--drop-duplicates", help="Keep one event of a user, item and time.")
    ] = None,
    drop_repeats: Annotated[
        Literal["consecutive", "all"] | None, typer.Option(help="Drop a user's repeats of an item.")
    ] = None,
    min_user_events: Annotated[
        int | None, typer.Option(help="Drop users with fewer (iterated k-core).")
    ] = None,
    min_item_events: Annotated[
        int | None, typer.Option(help="Drop items with fewer (iterated k-core).")
    ] = None,
    split: Split = None,
    fresh_from: Annotated[
        str | None, typer.Option(metavar="DATE", help="Hold out only events from this time on.")
    ] = None,
    partitions: Annotated[int | None, typer.Option(help="Prepare on Ray, in this many partitions.")] = None,
) -> None: ...


def _items_options(
    items: Annotated[str | None, typer.Option(metavar="FILE", help="Titles, text and attributes.")] = None,
    items_id: Annotated[str | None, _column("ids in --items")] = None,
    items_title: Annotated[str | None, _column("titles in --items")] = None,
    items_text: Annotated[str | None, typer.Option(metavar="COLUMN,COLUMN", help="Those of text.")] = None,
    items_attributes: Annotated[
        str | None, typer.Option(metavar="COLUMN,COLUMN", help="Those of attributes.")
    ] = None,
    items_vector: Annotated[str | None, _column("your own vectors in --items")] = None,
    items_encoding: Annotated[str | None, typer.Option(metavar="NAME", help="That of --items.")] = None,
    items_untouched: Annotated[
        Literal["keep", "drop"] | None, typer.Option(help="Offer items that have text but no event?")
    ] = None,
) -> None: ...


@taking(_column_options, reading_options, _dataset_options, _items_options)
def prepare_options() -> None:
    """The options of `prepare`, which `run` takes too."""


@commands.command()
@taking(prepare_options)
def prepare(
    log: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="Files, folders or globs: CSV, JSON lines, Parquet..."),
    ],
    out: Out,
    address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A running Ray cluster.")] = None,
    **options: Any,
) -> None:
    """Turn a log into a dataset of Parquet sequences, and audit it."""
    seqrec.prepare(log, out, **given(options | {"address": address}))


@commands.command()
@taking(prepare_options)
def data(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="Such as ml-1m, amazon2014-Beauty or amazon2023-Video_Games."),
    ],
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="By default, data/NAME.")] = None,
    downloads: Annotated[
        str | None,
        typer.Option(metavar="FOLDER", help="Where downloads are kept. By default, ~/.cache/seqrec."),
    ] = None,
    mirror: Annotated[
        str | None, typer.Option(metavar="URL", help="A server with the publisher's paths.")
    ] = None,
    titles: Annotated[bool, typer.Option(help="Also take the items' titles and attributes.")] = True,
    **options: Any,
) -> None:
    """Download a public log from its publisher, show its terms, and prepare it."""
    seqrec.prepare_public(name, out, downloads=downloads, mirror=mirror, titles=titles, **given(options))
