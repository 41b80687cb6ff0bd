"""A model of Beauty online: whether ONNX gives torch's lists, and how fast each way of asking is."""

import argparse
import asyncio
import json
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from seqrec.exporting.exported import Exported
from seqrec.inference import sources
from seqrec.inference.requests import Visit
from seqrec.inference.run import Run
from tests.servers import Command

RECIPES = ("ufrec", "sasrec")
BRIEFLY = {"train.epochs": 2, "train.softmax": "sampled"}
TIMED_CALLS, LOAD_SECONDS, CONNECTIONS = 1000, 8, (1, 16, 64, 512)


def _trained(bench: Bench, recipe: str) -> tuple[Run, Exported]:
    dataset = seqrec.prepare(bench.log("beauty")[1], bench.scratch / "beauty")
    run = seqrec.train(dataset, bench.scratch / recipe, model=recipe, settings=BRIEFLY)
    return run, seqrec.export(run, bench.scratch / f"{recipe}-export")


def _histories(run: Run) -> list[list[str]]:
    """Of all users, in the order of the run's lists."""
    ids = np.array(run.bundle.item_ids.to_pylist(), object)
    groups = (part.known() for _, part in sources.stored(run.bundle, run.dataset, None))
    return [row.tolist() for part in groups for row in np.split(ids[part.items], part.offsets[1:-1])]


def _size(folder: Any) -> int:
    return sum(file.stat().st_size for file in Path(folder).iterdir())


def agreement(bench: Bench, recipes: Sequence[str] = RECIPES) -> None:
    columns = "Recipe", "Users", "Same top 10, in order", "Bytes of model/", "Bytes of the export"
    table.heading(f"ONNX against torch on {bench.log('beauty')[0]}", *columns)
    for recipe in recipes:
        run, exported = _trained(bench, recipe)
        expected = np.reshape(run.recommend()["item_id"].to_pylist(), (-1, 10)).tolist()
        found = (exported.recommend(history)["item_id"].to_pylist() for history in _histories(run))
        same = sum(ours == theirs for ours, theirs in zip(found, expected, strict=True))
        share = f"{same:,} ({same / len(expected):.3%})"
        table.row(recipe, len(expected), share, _size(run.model_folder), _size(exported))


def _ways(run: Run, exported: Exported, histories: list[list[str]]) -> dict[str, Callable[[int], object]]:
    feeds = [exported.feed(Visit(history=history)) for history in histories]
    return {
        "onnxruntime": lambda number: exported.session.run(["items", "scores"], feeds[number]),
        "load_export(...).recommend": lambda number: exported.recommend(histories[number]),
        "load(...).recommend": lambda number: run.recommend(histories[number]),
    }


def latency(bench: Bench, recipes: Sequence[str] = RECIPES) -> None:
    """The recipes take turns, a hundred calls at a time."""
    trained = {recipe: _trained(bench, recipe) for recipe in recipes}
    run = trained[recipes[0]][0]
    typical, items = _histories(run)[:TIMED_CALLS], len(run.bundle.item_ids)
    kinds = {"users' own": typical, "50 events": [(history * 50)[:50] for history in typical]}
    columns = "Recipe", "Call", "Histories", "Median ms", "99th percentile"
    table.heading(f"One history against {items:,} items, on one core", *columns)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for kind, histories in kinds.items():
        calls = {(r, way): call for r in recipes for way, call in _ways(*trained[r], histories).items()}
        spent: dict[tuple[str, str], list[float]] = {key: [] for key in calls}
        for turn in np.array_split(np.arange(len(histories)), len(histories) // 100):
            for key, call in calls.items():
                for number in turn.tolist():
                    started = time.perf_counter()
                    call(number)
                    spent[key].append(time.perf_counter() - started)
        for key, seconds in spent.items():
            table.row(*key, kind, *np.percentile(seconds, [50, 99]) * 1000)
    torch.set_num_threads(threads)


async def _load(port: int, bodies: list[bytes], connections: int) -> tuple[list[float], Counter[int], float]:
    """Each connection sends its next request as soon as the last is answered."""
    spent, statuses, begun = [], Counter[int](), time.perf_counter()

    async def client(number: int) -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        while (started := time.perf_counter()) < begun + LOAD_SECONDS:
            body = bodies[(number := number + connections) % len(bodies)]
            writer.write(
                b"POST /recommend HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
            spent.append(time.perf_counter() - started)
            statuses[int(head.split()[1])] += 1
        writer.close()

    await asyncio.gather(*map(client, range(connections)))
    return spent, statuses, time.perf_counter() - begun


def http(bench: Bench, recipes: Sequence[str] = RECIPES) -> None:
    run = _trained(bench, recipes[0])[0]
    bodies = [json.dumps({"history": history}).encode() for history in _histories(run)]
    columns = "Connections", "Requests/s", "Median ms", "99th percentile", "Requests", "Errors"
    table.heading(f"{recipes[0]} over HTTP, with one replica; the clients share its machine", *columns)
    with Command.seqrec("serve", run.path, "--port=0") as server:
        server.says("Serving")
        (port,) = re.findall(r"http://127.0.0.1:(\d+)", server.output)
        for connections in CONNECTIONS:
            spent, statuses, seconds = asyncio.run(_load(int(port), bodies, connections))
            times = np.percentile(spent, [50, 99]) * 1000
            table.row(connections, statuses[200] / seconds, *times, len(spent), len(spent) - statuses[200])
        server.process.terminate()
        server.ends(143)


SECTIONS = {"agreement": agreement, "latency": latency, "http": http}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.online", description=__doc__)
    parser.add_argument("recipes", nargs="*", metavar="RECIPE", default=RECIPES, help="http takes the first")
    parser.add_argument("--only", choices=SECTIONS)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--keep", type=Path, help="a folder in which the models stay, for the next time")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="seqrec-bench-") as scratch:
        for name in [arguments.only] if arguments.only else SECTIONS:
            SECTIONS[name](
                Bench(arguments.data.resolve(), arguments.keep or Path(scratch)), arguments.recipes
            )
