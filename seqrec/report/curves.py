"""Learning curves."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from seqrec.report.charts import Chart

TERMS = {
    "entropy": ("Entropy", "Of the next-item distribution, in nats. It falls as the model grows sure."),
    "omega": ("Confidence ω", "exp(−entropy/τ): the weight that UFRec gives to the items after the next."),
}


def curves_of(metrics: Mapping[str, Any]) -> list[Chart]:
    charts = list(_charts(metrics)) if metrics["epochs"] else []
    if first := metrics["pretrain"]:
        name = _stopping_metric(first)
        charts.append(_chart(first, f"First stage: validation {name}", _scores(first, name)))
    return charts


def _charts(stage: Mapping[str, Any]) -> Iterator[Chart]:
    name, epochs = _stopping_metric(stage), stage["epochs"]
    caption = f"Epoch {stage['best_epoch']}, in the ring, was kept."
    yield _chart(stage, f"Validation {name}", _scores(stage, name), caption)
    yield _chart(stage, "Training loss", [epoch["loss"] for epoch in epochs])
    terms = epochs[-1]["terms"]
    losses = [term for term in terms if term not in TERMS]
    for term in [term for term in TERMS if term in terms] + (losses if len(losses) > 1 else []):
        title, caption = TERMS.get(term, (f"Loss term: {term.replace('_', ' ')}", ""))
        yield _chart(stage, title, [epoch["terms"].get(term, 0) for epoch in epochs], caption)


def _stopping_metric(stage: Mapping[str, Any]) -> str:
    return "RMSE" if "rmse" in stage["epochs"][0]["validation"] else "NDCG@20"


def _scores(stage: Mapping[str, Any], name: str) -> list[float]:
    return [epoch["validation"][name.lower()] for epoch in stage["epochs"]]


def _chart(stage: Mapping[str, Any], title: str, values: Sequence[float], caption: str = "") -> Chart:
    points, best = list(enumerate(values, 1)), stage["best_epoch"]
    return Chart(title, "epoch", points, caption, points[best - 1] if best else None)
