"""What the terminal shows. Users' text is never read as markup or as control codes."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

from seqrec.progress import Advance, Event

results = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
logger = logging.getLogger("seqrec")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


class MessageHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        messages.print(
            printable(record.getMessage()), style="yellow" if record.levelno > logging.INFO else None
        )


@contextmanager
def training_display() -> Iterator[Callable[[Event], None]]:
    """A listener that logs training's lines and, on a terminal, draws the epoch's progress bar."""
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=messages, transient=True, disable=not messages.is_terminal) as bar:
        task = bar.add_task("starting", total=None)

        def listen(event: Event) -> None:
            if not isinstance(event, Advance):
                logger.info(event)
                return
            if bar.tasks[0].description != f"epoch {event.epoch}":
                bar.reset(task, description=f"epoch {event.epoch}", total=event.total)
            bar.update(task, completed=event.targets)

        yield listen


def show_metrics(metrics: Mapping[str, Any]) -> None:
    columns = [(part, scope) for part in ("validation", "test") for scope in ("all", "unseen")]
    table = Table(
        "", *(f"{part}\n{scope} items" for part, scope in columns), title=f"{metrics['users']:,} users"
    )
    for name in metrics["test"]["all"]:
        cells = (f"{metrics[part][scope][name]:.4f}" for part, scope in columns)
        table.add_row(name, *cells, end_section=name.startswith("mrr"))
    results.print(table)


def show_lists(rows: Sequence[Mapping[str, Any]]) -> None:
    table = Table("user_id", "rank", "item_id", "score")
    for column in table.columns:
        column.overflow = "fold"
    for row in rows:
        if row["rank"] == 1:
            table.add_section()
        user = row["user_id"] if row["rank"] == 1 else None
        table.add_row(
            printable(user or ""), str(row["rank"]), printable(row["item_id"]), f"{row['score']:.4f}"
        )
    results.print(table)


def show_samples(samples: Sequence[tuple[str, list[str], list[str]]]) -> None:
    """Each sample is a user, their latest items and their first recommendations."""
    table = Table("user", "latest items", "recommended", title="Sample lists", show_lines=True)
    for user, latest, recommended in samples:
        table.add_row(*map(printable, (user, "\n".join(latest), "\n".join(recommended))))
    results.print(table)
