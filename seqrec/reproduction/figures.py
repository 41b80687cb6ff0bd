"""A table's figures: ours with their intervals, the paper's, and the paired tests."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import numpy as np
import pyarrow as pa

from seqrec.evaluation.statistics import Estimate, difference, estimate, holm
from seqrec.inference.run import Run
from seqrec.report.scores import outcomes_of
from seqrec.reproduction import published
from seqrec.reproduction.plan import DEFAULT, Line, Panel
from seqrec.reproduction.published import Quoted
from seqrec.reproduction.store import Slot
from seqrec.reproduction.studies import Column

SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("study", "dataset", "task", "method", "recipe", "chosen")),
        *((name, pa.string()) for name in ("part", "scope", "metric", "group")),
        *((name, pa.float64()) for name in ("value", "low", "high")),
        ("users", pa.int64()),
        ("seeds", pa.list_(pa.int64())),
        ("by_seed", pa.list_(pa.float64())),
        *((name, pa.float64()) for name in ("published", "difference")),
        *((name, pa.string()) for name in ("verdict", "published_on")),
        *((name, pa.bool_()) for name in ("second_hand", "doubtful")),
        ("against", pa.string()),
        *((name, pa.float64()) for name in ("change", "change_low", "change_high", "p")),
        *((name, pa.string()) for name in ("note", "settings")),
        ("runs", pa.list_(pa.string())),
    ]
)


@dataclass
class Cell:
    quoted: Quoted | None
    comparable: bool
    """Whether the paper's figure is of this data set, and can be right."""
    ours: Estimate | None = None
    users: int | None = None
    by_seed: list[float] = field(default_factory=list)
    change: Estimate | None = None
    """From the row that it is tested against, as a share of that row's figure. Its p is Holm's."""

    @property
    def difference(self) -> float | None:
        return (
            self.ours.mean / self.quoted.value - 1 if self.ours and self.quoted and self.comparable else None
        )

    @property
    def verdict(self) -> str | None:
        """Where our interval lies, seen from the paper's figure."""
        if not (self.ours and self.quoted and self.comparable):
            return None
        value = self.quoted.value
        return "above" if self.ours.low > value else "below" if self.ours.high < value else "within"


@dataclass(frozen=True)
class Entry:
    line: Line
    chosen: str | None
    runs: list[Slot]
    """The finished ones."""
    note: str | None
    cells: list[Cell]


@dataclass(frozen=True)
class Sheet:
    panel: Panel
    entries: list[Entry]


def sheet_of(paper: str, panel: Panel) -> Sheet:
    columns, entries, scores = panel.table.columns, [], {}
    for line in panel.lines:
        chosen = line.chosen()
        runs = [slot for slot in line.runs(chosen) if slot.finished]
        cells = [_cell(paper, panel, line, column) for column in columns]
        entries.append(Entry(line, chosen if line.trials else None, runs, _note(line, chosen, runs), cells))
        of_runs = [_per_user(slot, columns) for slot in runs]
        for column, cell in zip(columns, cells, strict=True):
            if seeds := [found[column] for found in of_runs if column in found]:
                scores[line.row.label, column] = seeds
                cell.ours, cell.users = estimate(seeds), len(seeds[0])
                cell.by_seed = [float(values.mean()) for values in seeds]

    tests = []
    for entry in entries:
        for column, cell in zip(columns, entry.cells, strict=True):
            row = entry.line.row
            own, other = scores.get((row.label, column)), scores.get((row.against or "", column))
            if own and other and (base := fmean(values.mean() for values in other)):
                tests.append((cell, difference([v / base for v in own], [v / base for v in other])))
    for (cell, _), change in zip(tests, holm([change for _, change in tests]), strict=True):
        cell.change = change
    return Sheet(panel, entries)


def table_of(sheets: Sequence[Sheet], changes: Mapping[str, Any]) -> pa.Table:
    """A row for each cell."""
    rows = []
    for panel, entry in ((sheet.panel, entry) for sheet in sheets for entry in sheet.entries):
        row = entry.line.row
        shared = {
            "study": panel.table.study,
            "dataset": panel.source.name,
            "task": panel.table.task,
            "method": row.label,
            "recipe": row.recipe,
            "chosen": entry.chosen,
            "seeds": [slot.config.seed for slot in entry.runs],
            "against": row.against,
            "note": entry.note,
            "settings": json.dumps(changes, default=str) if changes else None,
            "runs": [f"runs/{slot}" for slot in entry.runs],
        }
        for column, cell in zip(panel.table.columns, entry.cells, strict=True):
            own = vars(column) | {"group": column.group and column.group.label}
            own |= {name: getattr(cell, name) for name in ("users", "by_seed", "difference", "verdict")}
            if change := cell.change:
                own |= {"change": change.mean, "change_low": change.low, "change_high": change.high}
                own |= {"p": change.p}
            if ours := cell.ours:
                own |= {"value": ours.mean, "low": ours.low, "high": ours.high}
            if quoted := cell.quoted:
                own |= {"published": quoted.value, "published_on": quoted.dataset}
                own |= {"second_hand": quoted.second_hand, "doubtful": quoted.doubtful}
            rows.append(shared | own)
    return pa.Table.from_pylist(rows, SCHEMA)


def _cell(paper: str, panel: Panel, line: Line, column: Column) -> Cell:
    source, method = panel.source, line.row.quoted_as or line.row.label
    dataset = source.stands_in_for or source.name
    quoted = published.quoted(paper, panel.table.study, dataset, method, column.scope, column.metric)
    if quoted is None or column.part != "test":
        return Cell(None, False)
    return Cell(quoted, not (quoted.doubtful or source.stands_in_for))


def _note(line: Line, chosen: str | None, finished: Sequence[Slot]) -> str | None:
    if line.problem:
        return line.problem
    errors = (slot.error for slot in [*line.runs(chosen or DEFAULT), *line.trials.values()])
    if error := next(filter(None, errors), None):
        return f"a run failed: {error}"
    if not finished:
        return "not run"
    return finished[0].metrics["protocol"].get("query_time")  # an advantage over the other rows


def _per_user(slot: Slot, columns: Sequence[Column]) -> dict[Column, np.ndarray]:
    """Without the columns whose group has no user."""
    run: Run = Run.open(slot.folder)
    parts = {part: outcomes_of(run, part) for part in {column.part for column in columns}}
    found = {}
    for column in columns:
        outcomes = parts[column.part]
        if group := column.group:
            history = outcomes.columns["history"]
            outcomes = outcomes.take((history >= group.least) & (history < group.below))
        if len(outcomes):
            found[column] = outcomes.per_user(column.scope, column.metric)
    return found
