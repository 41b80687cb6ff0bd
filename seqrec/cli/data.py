"""Commands that make datasets."""

from typing import Annotated, Any

import typer

import seqrec
from seqrec.api.options import DOWNLOAD, PREPARE
from seqrec.cli.flags import Commands, Out

commands = Commands("Get data ready")


@commands.taking(PREPARE)
def prepare(
    log: Annotated[
        list[str],
        typer.Argument(metavar="LOG...", help="Files, folders or globs: CSV, JSON lines, Parquet..."),
    ],
    out: Out,
    **options: Any,
) -> None:
    """Turn a log into a dataset of Parquet sequences, and audit it."""
    seqrec.prepare(log, out, **options)


@commands.taking(DOWNLOAD)
def data(
    name: Annotated[
        str,
        typer.Argument(metavar="NAME", help="Such as ml-1m, amazon2014-Beauty or amazon2023-Video_Games."),
    ],
    out: Annotated[str | None, typer.Option(metavar="FOLDER", help="By default, data/NAME.")] = None,
    **options: Any,
) -> None:
    """Download a public log from its publisher, show its terms, and prepare it."""
    seqrec.prepare_public(name, out, **options)
