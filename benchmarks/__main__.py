"""Run the benchmarks, on an idle machine, and print their tables."""

import argparse
import tempfile
from pathlib import Path

import torch

from benchmarks import (
    accuracy,
    baselines,
    faults,
    judging,
    lists,
    online,
    paths,
    preparing,
    retraining,
    scale,
    sweeps,
    versus_classics,
    versus_counting,
    versus_peers,
)
from benchmarks.bench import Bench

SECTIONS = {
    "epochs": versus_peers.epochs,
    "recommend": versus_peers.recommend,
    "padded": paths.versus_padded,
    "s2pnm": paths.s2pnm_versus_padded,
    "steps": paths.steps,
    "ray": paths.on_ray,
    "race": versus_peers.race,
    "preparing": lambda bench: preparing.compare(bench.scratch),
    "events": scale.events,
    "sampling": scale.sampling,
    "untuned": accuracy.untuned,
    "floors": accuracy.floors,
    "costs": baselines.costs,
    "classics": versus_classics.classics,
    "counting": versus_counting.counting,
    "models": versus_peers.models,
    "asha": sweeps.asha,
    "trials": sweeps.fixed_cost,
    "dictionary": sweeps.dictionary,
    "kills": faults.kills,
    "outage": faults.outage,
    "rounds": retraining.rounds,
    "untouched": retraining.untouched,
    **online.SECTIONS,
    "reports": judging.reports,
    "million-users": lists.million_users,
    "index": lists.index,
    "million": scale.million_items,
    "ten-million": scale.ten_million_items,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument(
    "sections", nargs="*", metavar="SECTION", help=f"by default all of: {', '.join(SECTIONS)}"
)
parser.add_argument(
    "--data",
    type=Path,
    default=Path("../shared/data"),
    help="the public sets; docs/results.md has the layout",
)
arguments = parser.parse_args()
if unknown := set(arguments.sections) - set(SECTIONS):
    parser.error(f"unknown section {unknown.pop()!r}")

processor = torch.cpu.get_capabilities()["cpu_name"]
print(f"{processor}, {torch.get_num_threads()} threads, torch {torch.__version__}")
for section in arguments.sections or SECTIONS:
    with tempfile.TemporaryDirectory(prefix="seqrec-bench-") as scratch:
        SECTIONS[section](Bench(arguments.data.resolve(), Path(scratch)))
