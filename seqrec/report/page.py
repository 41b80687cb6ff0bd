"""report.html: one file, without scripts and without anything to fetch."""

import logging
from functools import cache
from typing import Any

import jinja2

from seqrec import storage
from seqrec.artifacts.manifests import current
from seqrec.artifacts.run_folder import CONFIG, SWEEP, is_finished
from seqrec.console import sides_of
from seqrec.evaluation.evaluator import served_scope
from seqrec.inference.run import Run
from seqrec.inference.sweep import BEST, Sweep
from seqrec.report import charts, effects, sections
from seqrec.report.scores import is_sweep, outcomes_of, run_in
from seqrec.report.verdict import verdict_of
from seqrec.storage import Location

REPORT = "report.html"
SAMPLE_USERS = 5

logger = logging.getLogger("seqrec")


def write_pages(path: storage.PathLike, again: bool) -> Location:
    """A sweep and its winner get the same page. Unless `again`, one that is there is left alone."""
    folder, run = current(storage.resolve(path)), run_in(path)
    wanted = [place / REPORT for place in dict.fromkeys([run.path, folder])]
    if missing := [target for target in wanted if again or not target.exists()]:
        content = _content(run)
        page = _template().render(content, name=folder.name).encode("utf-8", "replace")
        for target in missing:
            with storage.staged(target) as scratch:
                scratch.write_bytes(page)
        logger.info(f"{content['verdict'].headline}. Report: {folder / REPORT}")
    return folder / REPORT


def _content(run: Run) -> dict[str, Any]:
    outcomes, sweep = outcomes_of(run), _sweep_of(run)
    return {
        "metrics": run.metrics,
        "config": (run.path / CONFIG).read_bytes().decode(),
        "data": run.dataset.manifest,
        "served": served_scope(run.metrics["validation"]),
        "verdict": verdict_of(run, outcomes),
        "sweep": sweep and effects.effects_of(sweep.trials),
        "choice": sweep and sweep.manifest,
        "metric_rows": sections.metric_rows(run, outcomes),
        "apart": sides_of(run.metrics),
        "curves": list(sections.curves_of(run.metrics)),
        "slices": {name: sections.slice_rows(run, outcomes, name) for name in ("history", "popularity")},
        "coverage": sections.coverage_of(run),
        "atoms": sections.atoms_of(run),
        "samples": run.samples(SAMPLE_USERS),
        "audit": sections.audit_rows(run.dataset),
    }


def _sweep_of(run: Run) -> Sweep | None:
    folder = run.path.parent if run.path.name == BEST and is_sweep(run.path.parent) else run.path / SWEEP
    return Sweep.open(folder) if is_sweep(folder) and is_finished(folder) else None


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("seqrec.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "whole": "{:,}".format,
        "score": "{:.4f}".format,
        "signed": lambda value: f"{value:+.4f}".replace("-", "−"),
        "percent": "{:.1%}".format,
        "label": effects.label,
        "setting": effects.setting,
    }
    environment.globals["frame"] = charts
    return environment.get_template(REPORT)
