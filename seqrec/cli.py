"""The command line. Each command is one call of the Python API."""

import csv
import logging
import os
import sys
from collections.abc import Iterable
from typing import Annotated, Any, Literal

import typer

import seqrec
from seqrec import console
from seqrec.errors import SeqrecError

app = typer.Typer(
    help="Train sequential recommenders: a raw event log in, metrics and top-k lists out.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Log = Annotated[str, typer.Argument(metavar="LOG", help="CSV, TSV, Parquet or `user item` text.")]
RunFolder = Annotated[str, typer.Argument(metavar="RUN", help="The folder of a finished run.")]
Out = Annotated[str, typer.Option(metavar="FOLDER", help="The folder to write.")]
UserColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The user column, if not recognised.")]
ItemColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The item column, if not recognised.")]
TimeColumn = Annotated[str | None, typer.Option(metavar="COLUMN", help="The time column, if not recognised.")]
RatingColumn = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The rating column, if not recognised.")
]
MinUserEvents = Annotated[int | None, typer.Option(help="Drop users with fewer events (iterated k-core).")]
MinItemEvents = Annotated[int | None, typer.Option(help="Drop items with fewer events (iterated k-core).")]
Split = Annotated[
    str | None, typer.Option(help="time (the default with a time column), leave-one-out or user-fraction.")
]
Model = Annotated[
    str | None, typer.Option(help="ufrec (default), s2pnm, another recipe, NAME+uf, or a YAML file.")
]
Task = Annotated[Literal["ranking", "rating"] | None, typer.Option(help="By default, ranking.")]
Seed = Annotated[int | None, typer.Option(help="Seeds the weights, the data order and dropout.")]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a setting.")]
Workers = Annotated[int | None, typer.Option(help="Train on Ray with this many workers.")]
Gpus = Annotated[float | None, typer.Option(help="GPUs for each Ray worker.")]
Cpus = Annotated[float | None, typer.Option(help="CPUs, and so threads, for each Ray worker.")]
Address = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="A running Ray cluster.")]
K = Annotated[int, typer.Option("--k", help="The length of each list.")]
Seen = Annotated[
    Literal["keep", "drop"] | None,
    typer.Option(help="Offer items already in the history? By default, whichever did better on validation."),
]
UserId = Annotated[str | None, typer.Option(metavar="ID", help="For this user only.")]
History = Annotated[str | None, typer.Option(metavar="ID,ID", help="For these items, oldest first.")]
OutFile = Annotated[str | None, typer.Option(metavar="FILE", help="Write a .parquet or .csv file.")]

SHOWN_GROUPS = 20


@app.command()
def run(
    log: Log,
    out: Out,
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    rating: RatingColumn = None,
    min_user_events: MinUserEvents = None,
    min_item_events: MinItemEvents = None,
    split: Split = None,
    model: Model = None,
    task: Task = None,
    seed: Seed = None,
    settings: Changes = None,
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    cpus_per_worker: Cpus = None,
    address: Address = None,
    refit: Annotated[bool, typer.Option(help="Then train on all events, for serving.")] = True,
    k: K = 10,
    seen: Seen = None,
) -> None:
    """Prepare a log, train, evaluate, refit, and write every user's recommendations."""
    finished = seqrec.run(**_given(locals()))
    console.show_metrics(finished.metrics)
    console.show_samples(finished.samples(seen=seen))


@app.command()
def prepare(
    log: Log,
    out: Out,
    user: UserColumn = None,
    item: ItemColumn = None,
    time: TimeColumn = None,
    rating: RatingColumn = None,
    min_user_events: MinUserEvents = None,
    min_item_events: MinItemEvents = None,
    split: Split = None,
) -> None:
    """Turn a log into a dataset of Parquet sequences."""
    seqrec.prepare(**_given(locals()))


@app.command()
def train(
    dataset: Annotated[str, typer.Argument(metavar="DATASET", help="A folder written by `prepare`.")],
    out: Out,
    model: Model = None,
    task: Task = None,
    seed: Seed = None,
    settings: Changes = None,
    workers: Workers = None,
    gpus_per_worker: Gpus = None,
    cpus_per_worker: Cpus = None,
    address: Address = None,
) -> None:
    """Train on a dataset and evaluate. Repeat a stopped command to resume it."""
    console.show_metrics(seqrec.train(**_given(locals())).metrics)


@app.command()
def evaluate(
    run: RunFolder,
    dataset: Annotated[
        str | None, typer.Argument(metavar="[DATASET]", help="By default the run's own.")
    ] = None,
) -> None:
    """Score a run's model on a dataset's held-out events."""
    console.show_metrics(seqrec.evaluate(run, dataset))


@app.command()
def recommend(
    run: RunFolder,
    user: UserId = None,
    history: History = None,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Take the histories from this log.")] = None,
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    time_column: TimeColumn = None,
    rating_column: RatingColumn = None,
    k: K = 10,
    seen: Seen = None,
    out: OutFile = None,
) -> None:
    """Top-k lists for every user, one user, a typed history or a fresh log."""
    columns = {"user": user_column, "item": item_column, "time": time_column, "rating": rating_column}
    lists = seqrec.load(run).lists(_ids(history), user=user, log=log, columns=columns, k=k, seen=seen)
    _deliver(lists, out, SHOWN_GROUPS * k)


@app.command()
def predict(
    run: RunFolder,
    pairs: Annotated[str, typer.Argument(metavar="PAIRS", help="A file with a user and an item column.")],
    user_column: UserColumn = None,
    item_column: ItemColumn = None,
    out: OutFile = None,
) -> None:
    """Ratings for given users and items, from a run with --task rating."""
    predicted = seqrec.load(run).predict(pairs, columns={"user": user_column, "item": item_column})
    _deliver([predicted], out, SHOWN_GROUPS * 10)


@app.command()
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


def _deliver(tables: Iterable[Any], out: str | None, shown: int) -> None:
    """Write Arrow tables to `out`, or print their first rows."""
    from seqrec.serving.output import write_tables

    if out is not None:
        write_tables(tables, out)
        return
    rows: list[dict[str, Any]] = []
    total = 0
    for table in tables:
        rows += table[: shown - len(rows)].to_pylist()
        total += len(table)
    console.show_rows(table.column_names, rows)
    if total > len(rows):
        console.messages.print(
            f"These are the first {len(rows):,} of {total:,} rows; --out FILE writes them all."
        )


def _given(arguments: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as the Python API takes them, leaving the defaults to it."""
    given = {name: value for name, value in arguments.items() if value is not None}
    if "settings" in given:
        given["settings"] = dict(map(_setting, given["settings"]))
    return given


def _setting(text: str) -> tuple[str, Any]:
    from seqrec.recipes import parse_yaml

    key, equals, value = text.partition("=")
    if not equals:
        raise SeqrecError(f"--set takes KEY=VALUE, such as train.epochs=3, not {text!r}")
    return key.strip(), parse_yaml(value, f"--set {text}")


def main() -> None:
    # Idle OpenMP threads spin for milliseconds by default, which starves the working ones on a busy machine.
    os.environ.setdefault("GOMP_SPINCOUNT", "10000")
    logger = logging.getLogger("seqrec")
    logger.handlers = [console.MessageHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        app(prog_name="seqrec")
    except (SeqrecError, OSError) as error:
        console.messages.print(f"Error: {console.printable(str(error))}", style="red")
        sys.exit(2)
