"""seqrec beside RecBole, RecTools and RePlay: the same data, model size, precision and threads."""

import timeit

import torch

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from benchmarks.peers import environments
from seqrec.devices import default_device, matmul_dtype

PEERS = {
    "RePlay, tuned": ["replay"],
    "RePlay, stock": ["replay", "--stock", "--batch-size", 32],
    "RecTools": ["rectools"],
    "RecBole": ["recbole"],
}
PEER_SECONDS = 12
RECBOLE_MODELS = [
    ("gru4rec", "GRU4Rec", "CE", 50),
    ("caser", "Caser", "BPR", 5),
    ("sasrec", "SASRec", "CE", 50),
    ("bert4rec", "BERT4Rec", "CE", 50),
]
"""Our recipe; and RecBole's model, its loss that is nearest to ours, and the events that both read."""
RACE_EPOCHS = 6
RACE_RATE = 0.005
"""In a race of minutes RePlay learns much faster at this rate than at its default, 0.001."""


def precisions() -> list[str]:
    return ["bf16", "fp32"] if matmul_dtype("auto", default_device()) == torch.bfloat16 else ["fp32"]


def run_peer(name: str, mode: str, precision: str, *options: object) -> dict:
    package, *own = PEERS[name]
    return environments.run(
        package, mode, *own, "--device", default_device().type, "--precision", precision, *options
    )


def peak_flops(precision: str) -> float:
    """This device's best rate on a large square product."""
    device = default_device()
    x = torch.randn(2048, 2048, device=device).to(matmul_dtype(precision, device))
    return 2 * 2048**3 / min(timeit.repeat(lambda: (x @ x)[0, 0].item(), number=1, repeat=10))


def epochs(bench: Bench) -> None:
    for precision in precisions():
        for name, length, peers in [
            ("beauty", 50, list(PEERS)),
            ("sports", 50, list(PEERS)[:2]),
            ("ml-latest-small", 200, list(PEERS)[:3]),
        ]:
            label, log = bench.log(name)
            dataset = bench.prepare(log)
            settings = f"--set=train.precision={precision}", f"--set=model.max_len={length}"
            ours = {
                model: bench.train(dataset, 2, "--model", model, *settings)
                for model in ("sasrec", "sasrec+uf")
            }
            rates = [run.targets_per_second for run in ours.values()]
            targets = dataset.manifest.split.training_targets

            title = f"An epoch on {label}, length {length}, {precision}"
            table.heading(title, "Trainer", "Seconds", "Targets/s", "Our SASRec is", "Our UFRec is")
            floor = 3 * 2 * 64 * dataset.trained_items * targets / peak_flops(precision)
            table.row(
                "Floor: SASRec's three logit products",
                floor,
                targets / floor,
                f"{rates[0] * floor / targets:.0%} of it",
                "",
            )
            for model, run in ours.items():
                table.row(f"seqrec {model}", run.epoch_seconds, run.targets_per_second, "", "")
            for peer in peers:
                found = run_peer(
                    peer, "epoch", precision, "--log", log, "--max-len", length, "--seconds", PEER_SECONDS
                )
                ratios = (f"{rate / found['targets_per_second']:.1f}×" for rate in rates)
                table.row(
                    f"{peer} {found['version']}", found["epoch_seconds"], found["targets_per_second"], *ratios
                )


def models(bench: Bench) -> None:
    """RecBole's epochs are timed over their first steps."""
    label, log = bench.log("beauty")
    dataset = bench.prepare(log)
    table.heading(f"An epoch on {label}, fp32", "Recipe", "Seconds", "RecBole's", "Seconds", "Ratio")
    for recipe, model, loss, length in RECBOLE_MODELS:
        ours = bench.train(dataset, 1, "--model", recipe, "--set=train.precision=fp32").epoch_seconds
        options = "--log", log, "--model", model, "--loss", loss, "--max-len", length
        theirs = run_peer("RecBole", "epoch", "fp32", *options, "--seconds", 3)["epoch_seconds"]
        table.row(recipe, ours, f"{model}, {loss}", theirs, f"{theirs / ours:.1f}×")


def race(bench: Bench) -> None:
    """Our whole command, then the fastest peer for ten times as long. Its evaluation is off the clock."""
    label, log = bench.log("beauty")
    ours = bench.command(
        "run", log, "--model=sasrec", "--no-refit", f"--set=train.epochs={RACE_EPOCHS}", out=bench.fresh()
    )
    validation, test = (ours.metrics[part]["all"]["ndcg@10"] for part in ("validation", "test"))
    columns = "Trainer", "Seconds", "Epochs", "Validation NDCG@10", "Test NDCG@10"
    table.heading(f"From the raw file on {label}", *columns)
    table.row("seqrec run", ours.seconds, RACE_EPOCHS, validation, test)
    options = "--log", log, "--lr", RACE_RATE, "--seconds", 10 * ours.seconds
    curve = run_peer("RePlay, tuned", "race", precisions()[0], *options)["curve"]
    moments = {
        "first to pass us": next((point for point in curve if point["valid_ndcg@10"] > validation), None),
        "best on validation": max(curve, key=lambda point: point["valid_ndcg@10"]),
        "last": curve[-1],
    }
    for moment, point in moments.items():
        keys = "seconds", "epochs", "valid_ndcg@10", "test_ndcg@10"
        table.row(f"RePlay, tuned: {moment}", *(point[key] if point else "never" for key in keys))


def recommend(bench: Bench) -> None:
    label, log = bench.log("beauty")
    run = seqrec.load(bench.train(bench.prepare(log), 1, "--model=sasrec").out)
    ours = min(timeit.repeat(lambda: run.recommend(k=10, seen="keep"), number=1, repeat=3))
    theirs = run_peer("RecTools", "recommend", "fp32", "--log", log)["seconds"]
    table.heading(f"Top 10 for every user of {label}, in Python", "RecTools, s", "seqrec, s", "Ratio")
    table.row(theirs, ours, theirs / ours)
