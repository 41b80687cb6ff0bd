"""What a report and a comparison cost. Neither depends much on the model, so it is `popular`."""

import seqrec
from benchmarks import table
from benchmarks.bench import Bench
from benchmarks.paths import seconds


def reports(bench: Bench) -> None:
    table.heading(
        "In a running process, seconds", "Log", "Train and evaluate", "Report", "Compare", "Scores, MB"
    )
    logs = [
        ("synthetic, 600 users", bench.synthetic_log(".txt", users=600, items=200, events=7_000)),
        bench.log("beauty"),
        ("synthetic, 1M users", bench.synthetic_log(".parquet", users=10**6, items=1_000, events=6 * 10**6)),
    ]
    seqrec.run(logs[0][1], bench.fresh(), model="popular")  # which imports everything
    for label, log in logs:
        dataset, run = bench.prepare(log), bench.fresh()
        table.row(
            label,
            seconds(seqrec.train, dataset, run, model="popular", report=False),
            seconds(seqrec.write_report, run),
            seconds(seqrec.compare, run, run),
            (run / "scores.parquet").stat().st_size / 1e6,
        )
