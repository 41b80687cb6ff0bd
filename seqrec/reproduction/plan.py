"""From a choice of studies, data sets and models to the runs that their tables need."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from seqrec.config import Config
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError
from seqrec.recipes import load_config
from seqrec.registry import Task
from seqrec.reproduction.options import ReproduceOptions
from seqrec.reproduction.sources import SOURCES, Source
from seqrec.reproduction.store import Slot, Store
from seqrec.reproduction.studies import PAPERS, Row, Table
from seqrec.settings import flat

DEFAULT = "default"


def select(paper: str, options: ReproduceOptions) -> tuple[list[Table], list[Source]]:
    """Finds every mistake in the options, before any data is read."""
    if paper not in PAPERS:
        raise SeqrecError(f"unknown paper {paper!r}: choose {' or '.join(PAPERS)}")
    tables, sources = list(PAPERS[paper]()), list(SOURCES[paper])
    studies = _among("study", options.studies, (name for table in tables for name in sorted(table.names)))
    models = _among("model", options.models, (row.model for table in tables for row in table.rows))
    names = _among("data set", options.datasets, (source.name for source in sources))
    sources = [source for source in sources if source.name in names]
    tables = [
        replace(table, rows=rows)
        for table in tables
        if table.names & studies and any(source.task == table.task for source in sources)
        if (rows := [row for row in table.rows if row.model in models])
    ]
    if not tables:
        raise SeqrecError("none of these studies has these models on these data sets; choose more widely")
    unused = set(options.settings)
    for task, row in ((table.task, row) for table in tables for row in table.rows if options.settings):
        unused -= applicable(row, task, options.settings).keys()
        try:
            candidates(row, task, options.settings)
        except SeqrecError as error:
            raise SeqrecError(f"--set does not suit {row.recipe}: {error}") from None
    if unused:
        raise SeqrecError(f"no chosen model has the setting {min(unused)!r}; docs/reference.md lists them")
    return tables, [source for source in sources if any(source.task == table.task for table in tables)]


def _among(kind: str, given: Sequence[str], known: Iterable[str]) -> set[str]:
    choices = list(dict.fromkeys(known))
    for name in (name for name in given if name not in choices):
        raise SeqrecError(f"unknown {kind} {name!r}: choose {', '.join(choices)}")
    return set(given or choices)


def applicable(row: Row, task: Task, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the user's changes whose setting the row's recipe has."""
    if not changes:
        return {}
    keys = flat(load_config(row.recipe, {"task": task}).model_dump())
    return {key: value for key, value in changes.items() if any(f"{k}.".startswith(f"{key}.") for k in keys)}


def candidates(row: Row, task: Task, changes: Mapping[str, Any]) -> dict[str, Config]:
    """The default first. A tuned row also has its penalties halved, and doubled, and twice the width."""
    settings = {**applicable(row, task, changes), **row.settings, "task": task}
    default = load_config(row.recipe, settings)
    others = (row.alternatives or _alternatives(default, row.strengths)) if row.tuned else {}
    return {DEFAULT: default} | {
        name: load_config(row.recipe, settings | own) for name, own in others.items()
    }


def merit(scores: Mapping[str, Any]) -> float:
    """What candidates are compared by, signed so that more is better."""
    return -scores["frozen"]["rmse"] if "frozen" in scores else scores["unseen"]["ndcg@20"]


def _alternatives(default: Config, strengths: tuple[str, ...]) -> dict[str, dict[str, Any]]:
    values = flat(default.model_dump())
    penalties = "objectives.penalty", "pretrain.objectives.penalty", *strengths
    keys = [key for key in values if key.startswith(penalties)]
    width = "model.dim" if "model.dim" in values else "model.reach"
    return {
        "λ / 2": {key: values[key] / 2 for key in keys},
        "λ × 2": {key: values[key] * 2 for key in keys},
        "wide": {width: values[width] * 2},
    }


@dataclass(frozen=True)
class Line:
    """A row on one data set."""

    row: Row
    slots: dict[str, dict[int, Slot]]
    """By candidate and seed. Seed 0 is always there, as the choice is made with it."""
    seeds: Sequence[int]
    problem: str | None = None
    """Why it cannot be run."""

    @property
    def trials(self) -> dict[str, Slot]:
        return {name: slots[0] for name, slots in self.slots.items()} if len(self.slots) > 1 else {}

    def chosen(self) -> str | None:
        """The best candidate on validation, once all have been tried."""
        if not self.trials:
            return DEFAULT if self.slots else None
        done = {name: slot for name, slot in self.trials.items() if slot.finished}
        if not all(slot.error for name, slot in self.trials.items() if name not in done):
            return None
        return max(done, key=lambda name: merit(done[name].metrics["validation"]), default=None)

    def runs(self, candidate: str | None) -> list[Slot]:
        return [self.slots[candidate][seed] for seed in self.seeds] if candidate in self.slots else []


@dataclass(frozen=True)
class Panel:
    """A table on one data set."""

    table: Table
    source: Source
    dataset: Dataset
    lines: list[Line]


def panels_of(
    tables: Sequence[Table],
    datasets: Sequence[tuple[Source, Dataset]],
    seeds: Sequence[int],
    changes: Mapping[str, Any],
    store: Store,
) -> list[Panel]:
    def line(row: Row, configs: dict[str, Config], source: Source, dataset: Dataset) -> Line:
        if lacking := _lacking(row, configs[DEFAULT], dataset):
            return Line(row, {}, seeds, f"needs {' and '.join(lacking)}")
        slots = {
            name: {seed: store.slot(source, dataset, config, seed) for seed in (0, *seeds)}
            for name, config in configs.items()
        }
        return Line(row, slots, seeds)

    panels = []
    for table in tables:
        own = [Panel(table, source, dataset, []) for source, dataset in datasets if source.task == table.task]
        for row in table.rows if own else ():
            try:
                configs = candidates(row, table.task, changes)
            except SeqrecError:  # it was not chosen, and the user's changes do not suit it
                continue
            for panel in own:
                panel.lines.append(line(row, configs, panel.source, panel.dataset))
        panels += own
    return panels


def needed(panels: Sequence[Panel], guess: bool = False) -> list[Slot]:
    """Each run once, a seed at a time. To `guess` is to take the default where a choice is still open."""
    slots = {
        slot.folder: slot
        for panel in panels
        for line in panel.lines
        for slot in [*line.trials.values(), *line.runs(line.chosen() or (DEFAULT if guess else None))]
    }
    return sorted(slots.values(), key=lambda slot: slot.config.seed)


def _lacking(row: Row, config: Config, dataset: Dataset) -> list[str]:
    has = {
        "text": bool({"title", "text", "vector"} & set(dataset.item_columns)),
        "attributes": "attributes" in dataset.item_columns,
        "times": "time" in dataset.manifest.columns,
    }
    needs = {*config.needs, *["text"] * row.with_text}
    return [need for need, present in has.items() if need in needs and not present]
