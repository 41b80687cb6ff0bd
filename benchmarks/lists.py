"""Lists for a million users, and from a million items. The logs are synthetic."""

import itertools
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import torch

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.data.batch import Batch
from seqrec.data.dataset import Dataset
from seqrec.data.shards import read_training
from seqrec.inference.indexing import QUERIES, build_index
from seqrec.inference.options import DEFAULT_RECALL
from seqrec.inference.run import Run
from seqrec.ranking.filters import Allowed
from seqrec.ranking.ranker import Ranker
from seqrec.ranking.states import states_of
from seqrec.ranking.top_k import Top
from seqrec.recipes import load_config
from seqrec.training.models import bundle_of

MILLION = 1_000_000
SMALL = {"model.blocks": 1, "model.dim": 16, "model.inner": 32, "train.epochs": 2}


def million_users(bench: Bench) -> None:
    log = bench.synthetic_log(".parquet", users=MILLION, items=500, events=5 * MILLION)
    sample = bench.prepare(bench.synthetic_log(".parquet", users=2000, items=500, events=20_000))
    small = seqrec.train(sample, bench.fresh(), model="sasrec", settings=SMALL).path
    here, on_ray, run = bench.fresh(".parquet"), bench.fresh(".parquet"), bench.fresh()
    commands = {
        "`recommend --log`, a small SASRec": (here, ["recommend", small, f"--log={log}", f"--out={here}"]),
        "The same with `--workers 2`": (
            on_ray,
            ["recommend", small, f"--log={log}", f"--out={on_ray}", "--workers=2"],
        ),
        "`run --model popular`, from the log": (
            run / "recommendations.parquet",
            ["run", log, "--model=popular", f"--out={run}"],
        ),
    }
    columns = "Command", "Rows", "Seconds", "Peak of all processes, GB"
    table.heading("Lists for a million users of 500 items", *columns)
    for name, (out, words) in commands.items():
        seconds, peak = _with_all_processes(*words)
        table.row(name, pq.read_metadata(out).num_rows, seconds, peak / 1e9)
    print(f"\nRay's file equals that of one process: {pq.read_table(here).equals(pq.read_table(on_ray))}")


def _with_all_processes(*words: str | Path) -> tuple[float, int]:
    """The time, and the highest sum of proportional set sizes, in which a shared page counts once."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "seqrec", *words], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        size = 0
        with suppress(psutil.Error):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.Error):
                    size += member.memory_full_info().pss
        peak = max(peak, size)
        time.sleep(0.5)
    assert process.returncode == 0
    return time.perf_counter() - started, peak


def topical_log(users: int = 5000, topics: int = 200, bestsellers: int = 10) -> pa.Table:
    """Each user keeps to a topic. A third of the events are of its bestsellers; any other item has one."""
    rng, each = np.random.default_rng(0), MILLION // users
    topic = np.arange(users)[:, None] % topics
    rare = np.arange(MILLION).reshape(users, each)
    common = MILLION + topic * bestsellers + rng.integers(bestsellers, size=(users, each // 2 + 2))
    items = np.hstack([rng.permuted(np.hstack([rare, common[:, 2:]]), axis=1), common[:, :2]])
    return pa.table({"user": np.arange(users).repeat(items.shape[1]), "item": items.ravel()})


def index(bench: Bench) -> None:
    dataset = bench.prepare(topical_log())
    learned = seqrec.train(dataset, bench.fresh(), model="eals", settings={"model.sweeps": 3})
    measure_index("eALS", learned, dataset)
    measure_index("untrained SASRec", untrained(dataset, bench.fresh()), dataset)


def untrained(dataset: Dataset, folder: Path) -> Run:
    """Random vectors have no structure for an index to use."""
    torch.manual_seed(0)
    config, facts = load_config("sasrec", {}), dataset.facts(rated=False)
    bundle_of(config, dataset, Ranker(config.model.assemble(facts), facts.counts), "drop").save(folder)
    return seqrec.load(folder)


@torch.no_grad()
def measure_index(name: str, run: Run, dataset: Dataset) -> None:
    """On one core, for users that the index was neither built nor tuned on. Encoding is left out."""
    import faiss

    threads, bundle = torch.get_num_threads(), run.bundle
    torch.set_num_threads(1)
    faiss.omp_set_num_threads(1)
    histories = read_training(dataset.shards)
    started = time.process_time()
    build_index(bundle, run.model_folder, [histories], DEFAULT_RECALL)
    building = time.process_time() - started
    batch = Batch.whole(histories.take(slice(QUERIES, QUERIES + 512)))
    states = states_of(bundle.ranker.model, batch)
    searches = [run.lister({"exact": exact}, Allowed()).search.top for exact in (True, False)]
    columns = "Seen items", "Asked", "Recall@10", "Distinct items", "Exact, ms", "Index, ms", "Ratio"
    table.heading(f"The top 10 of a million items of {name}; indexing took {building:.0f} s", *columns)
    ways = {"One at a time": np.arange(60)[:, None], "At once": np.arange(len(batch))[None]}
    for seen, (asked, parts) in itertools.product(("keep", "drop"), ways.items()):
        calls = [(states[rows], 10, [batch.take(rows) if seen == "drop" else None]) for rows in parts]
        (wanted, slow), (found, fast) = (_timed(search, calls) for search in searches)
        recall = (wanted[:, :, None] == found[:, None]).any(2).float().mean().item()
        table.row(seen, f"{asked} ({len(wanted)})", recall, len(wanted.unique()), slow, fast, slow / fast)
    torch.set_num_threads(threads)


def _timed(search: Callable[..., list[Top]], calls: list[tuple]) -> tuple[torch.Tensor, float]:
    """The items, and the processor's milliseconds for each list."""
    started = time.process_time()
    items = torch.cat([search(*arguments)[0][1] for arguments in calls])
    return items, 1000 * (time.process_time() - started) / len(items)
