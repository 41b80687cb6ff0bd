"""A sweep's leaders, and the effect of each setting that it varied."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import pyarrow as pa

from seqrec.report.charts import Chart

LEADERS, CHARTS = 10, 12
SYMBOLS = {
    "objectives.future.horizon": "K",
    "objectives.future.temperature": "τ",
    "objectives.future.contrast": "λ",
    "model.atoms": "dictionary size",
    "model.gru": "GRU size",
}
Trial = dict[str, Any]


@dataclass(frozen=True)
class Effects:
    metric: str
    keys: list[str]
    statuses: dict[str, int]
    leaders: list[Trial]
    """The best rows of trials.parquet, each with its `score`."""
    charts: list[Chart]
    errors: dict[str, int]


def effects_of(table: pa.Table) -> Effects:
    names, trials = table.column_names, table.to_pylist()
    metric, sign = ("rmse", -1) if "validation_rmse" in names else ("ndcg@10", 1)
    scored = [t | {"score": t[f"validation_{metric}"]} for t in trials if t["status"] != "failed"]
    scored = sorted((t for t in scored if t["score"] is not None), key=lambda t: -sign * t["score"])
    keys = names[1 : names.index("seed")]
    varied = [key for key in keys if len({trial[key] for trial in scored}) > 1]
    leaders = scored[:LEADERS] + [trial for trial in scored[LEADERS:] if trial["best"]]
    return Effects(
        metric,
        keys,
        Counter(trial["status"] for trial in trials),
        leaders,
        [_effect(scored, key, [other for other in varied if other != key]) for key in varied[:CHARTS]],
        dict(Counter(trial["error"] for trial in trials if trial["error"]).most_common(3)),
    )


def label(key: str) -> str:
    return SYMBOLS.get(key, key)


def setting(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else "none" if value is None else str(value)


def _effect(trials: list[Trial], key: str, others: list[str]) -> Chart:
    """The line holds the other settings still, as an average over them would mix their effects in.

    Of the ways to do so it takes the one with the most values of `key`, and then with the best trial.
    """
    values = sorted({trial[key] for trial in trials}, key=lambda value: (value is not None, value))
    places = {value: place for place, value in enumerate(values)}
    lines: dict[tuple[Any, ...], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    for trial in trials:
        lines[tuple(trial[other] for other in others)][places[trial[key]]].append(trial["score"])
    held, line = max(lines.items(), key=lambda entry: len(entry[1]))
    conditions = ", ".join(f"{label(k)} = {setting(value)}" for k, value in zip(others, held, strict=True))
    return Chart(
        f"Effect of {label(key)}",
        key,
        sorted((place, fmean(scores)) for place, scores in line.items()),
        f"The line has {conditions}." if others else "",
        next(((places[trial[key]], trial["score"]) for trial in trials if trial["best"]), None),
        [(places[trial[key]], trial["score"]) for trial in trials],
        list(map(setting, values)),
    )
