"""Sheets as text: on the terminal, and as one Markdown page."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rich import box
from rich.table import Column, Table

from seqrec import console
from seqrec.artifacts.run_folder import stored_config
from seqrec.evaluation.statistics import ALPHA
from seqrec.reproduction import published
from seqrec.reproduction.figures import Cell, Entry, Sheet
from seqrec.reproduction.sources import Source

MARKS = {"above": "▲", "below": "▼", "within": "≈"}
SCOPES = {"all": "all items ranked", "unseen": "seen items left out"}
METRICS = {"hr": "HR", "ndcg": "NDCG", "rmse": "RMSE", "precision": "Precision"}
LEGEND = [
    "±: the 95% interval, over users and, where there are several, seeds.",
    "paper: its figure, and how far ours is from it. Our interval lies above it (▲), below it (▼) or around "
    "it (≈). The paper's own noise is not counted, and a lower RMSE is better.",
    f"vs.: the change from that row, paired by user. *: p < {ALPHA} with Holm's correction within the table.",
]
FOOTNOTES = {
    "†": "†: the paper's row cannot be right, since from 10 to 20 NDCG must rise by 0.23 to 0.28 times the "
    "rise in HR. Only its HR is compared.",
    "‡": "‡: second-hand, from a third party's summary of the paper's table.",
}


@dataclass(frozen=True)
class Block:
    title: str
    remarks: list[str]
    header: list[str]
    rows: list[list[str]]
    """A row whose first cell begins with a space belongs to the one above."""
    notes: list[str]


def show(paper: str, sheets: Sequence[Sheet], changes: Mapping[str, Any]) -> None:
    blocks = [_block(paper, sheet, changes) for sheet in sheets]
    for block in blocks:
        table = Table(*(Column(name, overflow="fold") for name in block.header), box=box.SIMPLE_HEAD)
        table.show_edge, table.pad_edge, table.collapse_padding = False, False, True
        for row in block.rows:
            table.add_row(*row, style="dim" if row[0].startswith(" ") else None)
        console.results.print(f"\n{block.title}", style="bold")
        console.results.print(*map(console.printable, block.remarks), table, sep="\n")
        for note in block.notes:
            console.results.print(console.printable(note))
    console.results.print("", *_legend(blocks), sep="\n")


def page(paper: str, sheets: Sequence[Sheet], absent: Sequence[Source], changes: Mapping[str, Any]) -> str:
    blocks = [_block(paper, sheet, changes) for sheet in sheets]
    runs = {slot.folder for sheet in sheets for entry in sheet.entries for slot in entry.runs}
    versions = sorted({stored_config(run)["provenance"]["versions"]["seqrec"] for run in runs})
    made = f" They were trained by seqrec {' and '.join(versions)}." if versions else ""
    lines = [f"# seqrec reproduce {paper}", "", _escaped(f"Every finished run in this folder.{made}"), ""]
    if absent:
        lines += [f"Not run on: {', '.join(dict.fromkeys(f'{s.title} ({s.task})' for s in absent))}.", ""]
    lines += [f"- {_escaped(line)}" for line in _legend(blocks)]
    for block in blocks:
        lines += ["", f"## {_escaped(block.title)}", "", *map(_escaped, block.remarks), ""]
        for cells in (block.header, ["---"] * len(block.header), *block.rows):
            first = f"&emsp;{cells[0].strip()}" if cells[0].startswith(" ") else cells[0]
            lines.append(f"| {' | '.join([first, *cells[1:]])} |")
        lines += [""] * bool(block.notes) + [f"- {_escaped(note)}" for note in block.notes]
    return "\n".join(lines) + "\n"


def trial_mark(changes: Mapping[str, Any]) -> str:
    return f"A trial, not the recipes as shipped: {', '.join(f'{k}={v}' for k, v in changes.items())}."


def _escaped(text: str) -> str:
    """Errors and settings hold users' text."""
    return re.sub(r"[\\`*\[\]<>&|~]|(?<!\w)_", r"\\\g<0>", console.printable(" ".join(text.split())))


def _legend(blocks: Sequence[Block]) -> list[str]:
    cells = "".join(cell for block in blocks for row in block.rows for cell in row)
    return [*LEGEND, *(text for mark, text in FOOTNOTES.items() if mark in cells)]


def _block(paper: str, sheet: Sheet, changes: Mapping[str, Any]) -> Block:
    table, source, manifest = sheet.panel.table, sheet.panel.source, sheet.panel.dataset.manifest
    # What all columns share goes into the title, and the rest into their heads.
    words = [
        [
            _metric(column.metric),
            f"{column.part} part",
            SCOPES.get(column.scope, f"{column.scope} history"),
            column.group.label if column.group else "",
        ]
        for column in table.columns
    ]
    shared = [word for word in words[0] if word and all(word in own for own in words)]
    header = [", ".join(word for word in own if word and word not in shared) for own in words]

    counts = [manifest.users, manifest.items, manifest.events]
    sizes = "{:,} users, {:,} items and {:,} events"
    remarks = [f"{sizes.format(*counts)}, under the {manifest.split.name} split."]
    if (theirs := published.counts(paper, source.name)) and theirs != counts:
        remarks.append(f"This is not the paper's data, which has {sizes.format(*theirs)}.")
    if source.stands_in_for:
        remarks.append(f"This set stands in for the paper's, {source.stands_in_for.title()}.")
    remarks += [f"The paper: {table.claim}"] * bool(table.claim) + [trial_mark(changes)] * bool(changes)

    rows = [row for entry in sheet.entries for row in _rows(entry, source)]
    if table.columns[0].group:
        users = zip(*([cell.users or 0 for cell in entry.cells] for entry in sheet.entries), strict=True)
        rows.append(["Users", "", *(f"{max(counted):,}" for counted in users)])
    noted = defaultdict(list)
    for entry in sheet.entries:
        noted[entry.note].append(entry.line.row.label)
    notes = [f"{'; '.join(labels)}: {note}" for note, labels in noted.items() if note]
    if picks := [f"{entry.line.row.label}: {entry.chosen}" for entry in sheet.entries if entry.chosen]:
        notes.append(f"Chosen on validation, of four settings each. {'; '.join(picks)}")
    title = f"{table.title}, on {source.title}: {', '.join(shared)}"
    return Block(title, remarks, ["Method", "Seeds", *header], rows, notes)


def _rows(entry: Entry, source: Source) -> Iterator[list[str]]:
    row, cells = entry.line.row, entry.cells
    yield [row.label, str(len(entry.runs)), *map(_ours, cells)]
    if any(cell.quoted for cell in cells):
        whose = source.stands_in_for.title() if source.stands_in_for else row.quoted_as
        yield [f"  paper, {whose}" if whose else "  paper", "", *map(_theirs, cells)]
    if any(cell.change for cell in cells):
        yield [f"  vs. {row.against}", "", *map(_change, cells)]


def _metric(name: str) -> str:
    kind, at, cutoff = name.partition("@")
    return f"{METRICS[kind]}{at}{cutoff}"


def _ours(cell: Cell) -> str:
    if cell.ours is None:
        return "–"
    return f"{cell.ours.mean:.4f} ±{f'{cell.ours.high - cell.ours.mean:.4f}'.removeprefix('0')}"


def _theirs(cell: Cell) -> str:
    if cell.quoted is None:
        return ""
    text = f"{cell.quoted.value:.4f}{'†' * cell.quoted.doubtful}{'‡' * cell.quoted.second_hand}"
    return f"{text} {MARKS[cell.verdict]}{cell.difference:+.1%}" if cell.verdict else text


def _change(cell: Cell) -> str:
    if (change := cell.change) is None:
        return ""
    return f"{change.mean:+.1%} ±{(change.high - change.mean) * 100:.1f}{'*' * change.clear()}"
