"""One call of `reproduce`: find the data, say what it will cost, make the runs and write the results."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from seqrec import console, storage
from seqrec.artifacts.run_folder import is_finished
from seqrec.data.dataset import Dataset
from seqrec.distributed.placement import Placement
from seqrec.errors import SeqrecError
from seqrec.reproduction import layout
from seqrec.reproduction.cost import costs_of, show_costs
from seqrec.reproduction.figures import sheet_of, table_of
from seqrec.reproduction.options import ReproduceOptions
from seqrec.reproduction.plan import Panel, needed, panels_of, select
from seqrec.reproduction.running import make_runs
from seqrec.reproduction.sources import SOURCES, Source
from seqrec.reproduction.store import Store, digest
from seqrec.reproduction.studies import PAPERS
from seqrec.storage import Location

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Reproduction:
    plan: pa.Table
    """Before any training: for each data set and recipe, its `runs`, `finished` and `seconds` left."""
    figures: pa.Table
    """Of the chosen tables, a row for each cell."""
    failures: dict[str, str]
    """The error of each chosen run that failed."""
    page: Location | None
    """It covers every finished run in the folder, as does the Parquet file of the same name."""


def reproduce(
    paper: str, data: Location, out: Location, options: ReproduceOptions, placement: Placement
) -> Reproduction:
    tables, sources = select(paper, options)
    store, changes = Store(out), options.settings
    panels = panels_of(tables, _prepared(sources, data, store), options.chosen_seeds, changes, store)
    _announce(panels, options)
    show_costs(plan := costs_of(needed(panels, guess=True)))
    if options.plan:
        return Reproduction(plan, table_of([], changes), {}, None)
    if options.train:
        make_runs(panels, store, placement, options.concurrent_runs)
    sheets = [sheet_of(paper, panel) for panel in panels]
    layout.show(paper, sheets, changes)
    page = _write_results(paper, store, changes)
    logger.info(f"All results so far are in {page}, and in the Parquet file beside it")
    if failures := {str(slot): error for slot in needed(panels) if (error := slot.error)}:
        logger.warning(f"{len(failures)} run(s) failed; repeat the command to try them again")
    return Reproduction(plan, table_of(sheets, changes), failures, page)


def _prepared(sources: Sequence[Source], data: Location, store: Store) -> list[tuple[Source, Dataset]]:
    storage.check_access(data)
    if not data.is_dir():
        raise SeqrecError(f"there is no folder {data}; give --data the one that holds the data sets")
    found, absent = [], []
    for source in sources:
        if log := source.find(data):
            found.append((source, *log))
        else:
            places = " or ".join(place.path for place in source.places[:4])
            absent.append(f"{source.title} for {source.task} ({places})")
    if not found:
        raise SeqrecError(f"{data} has none of: {'; '.join(absent)}. docs/reproducing.md has the layout")
    for name in absent:
        logger.warning(f"Skipped, as it is not in {data}: {name}")
    with store.alone():
        return [(s, s.prepare(log, options, store.dataset_folder(s))) for s, log, options in found]


def _announce(panels: Sequence[Panel], options: ReproduceOptions) -> None:
    lacking = (
        f"Skipped on {panel.source.title}: {line.row.model}, which {line.problem}"
        for panel in panels
        for line in panel.lines
        if line.problem
    )
    for text in [*dict.fromkeys(lacking), *[layout.trial_mark(options.settings)] * bool(options.settings)]:
        console.results.print(console.printable(text))


def _write_results(paper: str, store: Store, changes: Mapping[str, Any]) -> Location:
    """Of all that the folder holds, so that calls for different subsets add up. A trial has its own files."""
    name = f"{paper}-trial-{digest(changes)}" if changes else paper
    with store.alone():
        store.look_again()
        absent = [source for source in SOURCES[paper] if not is_finished(store.dataset_folder(source))]
        datasets = [(s, Dataset.open(store.dataset_folder(s))) for s in SOURCES[paper] if s not in absent]
        seeds = sorted({seed for pair in datasets for seed in store.seeds(*pair)})
        panels = panels_of(list(PAPERS[paper]()), datasets, seeds, changes, store)
        sheets = [sheet_of(paper, panel) for panel in panels]
        with storage.staged(store.folder / f"{name}.parquet") as scratch:
            pq.write_table(table_of(sheets, changes), scratch)
        begun = [sheet for sheet in sheets if any(entry.runs for entry in sheet.entries)]
        with storage.staged(page := store.folder / f"{name}.md") as scratch:
            scratch.write_text(layout.page(paper, begun, absent, changes), encoding="utf-8")
    return page
