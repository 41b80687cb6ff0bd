"""What the terminal shows. Users' text is never read as markup or as control codes."""

import itertools
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Column, Table

from seqrec.progress import Advance, Event

results = Console(markup=False, highlight=False, emoji=False)
messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
logger = logging.getLogger("seqrec")


def printable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def say(text: str) -> None:
    """A result in words."""
    results.print(printable(text), soft_wrap=True)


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


def sides_of(metrics: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a ranker's `test_apart` that have events, by their titles."""
    titles = {
        "per_event": "Each list counted equally",
        "repeats": "Repeats: items that the user had",
        "discoveries": "Discoveries: items new to the user",
        "first_events": "First events, not counted above",
    }
    apart = metrics.get("test_apart", {})
    return {title: apart[name] for name, title in titles.items() if name in apart}


def show_metrics(metrics: Mapping[str, Any]) -> None:
    columns = {
        f"{part}\n{scope}": metrics[part][scope] for part in ("validation", "test") for scope in metrics[part]
    }
    counts = metrics["counts"]["test"]
    table = Table("", *columns, title=f"Test: {counts['events']:,} events of {counts['users']:,} users")
    if counts["users_without_history"] or counts["events_of_unknown_items"]:
        table.caption = (
            f"Users new in test: {counts['users_without_history']:,}. "
            f"Test events of items not trained on: {counts['events_of_unknown_items']:,}."
        )
    rating = metrics["protocol"]["task"] == "rating"
    for name in ("rmse", "mae") if rating else metrics["test"]["all"]:
        cells = (f"{cell[name]:.4f}" for cell in columns.values())
        table.add_row(name, *cells, end_section=name == "mae" or "mrr" in name)
    if rating:
        for group in metrics["test"]["frozen"]["by_history_length"]:
            found = (cell["by_history_length"].get(group) for cell in columns.values())
            table.add_row(
                f"rmse, history {group}", *(f"{cell['rmse']:.4f}" if cell else "" for cell in found)
            )
    results.print(table)
    if sides := sides_of(metrics):
        table = Table("Test ndcg@10", "events", *metrics["test"])
        for title, side in sides.items():
            scores = (f"{side[scope]['ndcg@10']:.4f}" if scope in side else "" for scope in metrics["test"])
            table.add_row(title, f"{side['events']:,}", *scores)
        results.print(table)


def show_rows(names: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """Rows with the same first cell are shown as one section. A first column of nulls is left out."""
    first = int(all(row[names[0]] is None for row in rows))
    table = Table(*(Column(name, overflow="fold") for name in names[first:]))
    for _, section in itertools.groupby(rows, lambda row: row[names[0]]):
        for number, row in enumerate(section):
            cells = [
                f"{v:.4f}" if isinstance(v, float) else "" if v is None else printable(str(v))
                for v in row.values()
            ]
            table.add_row(*["" if number else cells[0], *cells[1:]][first:])
        table.add_section()
    results.print(table)


def show_samples(samples: Sequence[tuple[str, list[str], list[str]]]) -> None:
    """Each sample is a user, their latest items and their first recommendations."""
    table = Table("user", "latest items", "recommended", title="Sample lists", show_lines=True)
    for user, latest, recommended in samples:
        table.add_row(*map(printable, (user, "\n".join(latest), "\n".join(recommended))))
    results.print(table)


def show_comparison(rows: Sequence[Mapping[str, Any]], users: int, part: str, alpha: float) -> None:
    def named(name: str, seeds: int) -> str:
        return printable(name) + (f" ({seeds} seeds)" if seeds > 1 else "")

    names = (
        "system",
        "metric",
        "value",
        "baseline",
        f"difference\n{100 - 100 * alpha:g}% interval",
        "p\n(Holm)",
    )
    title = f"Against {named(rows[0]['baseline'], rows[0]['baseline_seeds'])}, on {users:,} {part} users"
    table = Table(*(Column(name, overflow="fold") for name in names), title=title, show_lines=True)
    for row in rows:
        table.add_row(
            named(row["system"], row["seeds"]),
            f"{row['metric']}\n{row['scope']}",
            f"{row['value']:.4f}",
            f"{row['baseline_value']:.4f}",
            f"{row['difference']:+.4f}\n{row['low']:+.4f} to {row['high']:+.4f}",
            f"{row['p']:.3g}\n({row['p_holm']:.3g})",
        )
    results.print(table)
