"""Each paper's experiments, as tables: a row is a recipe with settings, and a column is a measure."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import yaml

from seqrec import recipes
from seqrec.data.shards import Part
from seqrec.registry import Task
from seqrec.settings import flat
from seqrec.tuning.grid import BUILT_IN


@dataclass(frozen=True)
class Row:
    label: str
    recipe: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    against: str | None = None
    """The label of the row that it is tested against."""
    quoted_as: str | None = None
    """The paper's name for it, if that is not the label."""
    tuned: bool = False
    """Whether validation picks one of four settings."""
    strengths: tuple[str, ...] = ()
    """Where its regularisation is, beside `objectives.penalty`."""
    alternatives: dict[str, dict[str, Any]] | None = None
    """The three settings beside its own, by name, if they are not made from its penalties and width."""
    with_text: bool = False

    @property
    def model(self) -> str:
        """What `--model` calls it."""
        return self.recipe.removesuffix("+uf") + "+text" * self.with_text


@dataclass(frozen=True)
class Group:
    """The users who have at least `least`, and fewer than `below`, events before the part that is scored."""

    label: str
    least: int
    below: float = math.inf


@dataclass(frozen=True)
class Column:
    part: Part
    scope: str
    metric: str
    group: Group | None = None


@dataclass(frozen=True)
class Table:
    study: str
    title: str
    task: Task
    rows: list[Row]
    columns: list[Column]
    claim: str = ""
    """What the paper says, where it prints no figures or we have none."""

    @property
    def names(self) -> set[str]:
        """What `--study` calls it."""
        on_validation = all(column.part == "validation" for column in self.columns)
        return {self.study, "parameters"} if on_validation else {self.study}


def _rows(methods: Mapping[str, str], **common: Any) -> list[Row]:
    return [Row(label, recipe, **common) for label, recipe in methods.items()]


def _after(reference: Row, rows: Iterable[Row]) -> list[Row]:
    return [reference, *(replace(row, against=reference.label) for row in rows)]


def _columns(part: Part, scope: str, *metrics: str) -> list[Column]:
    return [Column(part, scope, metric) for metric in metrics]


def _varied(recipe: str, task: Task, key: str, symbol: str) -> list[Row]:
    """The values of the paper's grid, each against the recipe's own."""
    grid = yaml.safe_load(BUILT_IN[recipe].read_bytes())
    (values,) = (block[key] for block in (grid if isinstance(grid, list) else [grid]) if key in block)
    usual = flat(recipes.load_config(recipe, {"task": task}).model_dump())[key]
    rows = {value: Row(f"{symbol} = {value:g}", recipe, {key: value}) for value in sorted({*values, usual})}
    return [row if value == usual else replace(row, against=rows[usual].label) for value, row in rows.items()]


def _ufrec() -> Iterator[Table]:
    def changed(label: str, **future: Any) -> Row:
        return Row(label, "ufrec", {f"objectives.future.{key}": value for key, value in future.items()})

    ufrec, metrics = Row("UFRec", "ufrec"), ("hr@10", "ndcg@10", "hr@20", "ndcg@20")
    at_20 = _columns("test", "all", *metrics[2:])
    best = [
        Row("best, ids only", "best", {"model.text": None}, quoted_as="UFRec"),
        Row("best, with text", "best", {"model.text": "auto"}, quoted_as="UFRec", with_text=True),
    ]
    baselines = {
        "GRU4Rec": "gru4rec",
        "Caser": "caser",
        "SASRec": "sasrecbce",
        "BERT4Rec": "bert4rec",
        "LRD": "lrd",
        "LLM-ESR": "llmesr",
        "S3-Rec": "s3rec",
        **{name: name.lower() for name in ("CL4SRec", "CoSeRec", "ICLRec", "DuoRec", "ICSRec", "FENRec")},
    }
    plain = Row("UFRec, plain Adam", "ufrecpaper", quoted_as="UFRec")
    rows = _after(ufrec, [plain, *best, *_rows(baselines)])
    claim = "UFRec beats all thirteen baselines, with p < 0.01."
    yield Table("comparison", "Comparison", "ranking", rows, _columns("test", "all", *metrics), claim)

    rows = _after(ufrec, [*best, *_rows({"BSARec": "bsarec", "HSTU": "hstu", "eSASRec": "esasrec"})])
    for scope in ("all", "unseen"):
        yield Table("later", "Methods not in the paper", "ranking", rows, _columns("test", scope, *metrics))

    parts = [
        changed("Without L_FS", supervision=0),
        changed("Without guidance", uncertainty=False),
        changed("Without L_FC", contrast=0),
    ]
    claim = "Every part helps, and supervision without guidance is worse than none."
    yield Table("ablation", "Ablations", "ranking", _after(ufrec, parts), at_20, claim)

    parts = [changed("With unguided L_FS", contrast=0, uncertainty=False), changed("With L_FS", contrast=0)]
    rows = _after(changed("Backbone", contrast=0, supervision=0), parts)
    claim = "On Beauty and Office, unguided future supervision harms the backbone, and guided helps it."
    yield Table("guidance", "Uncertainty guidance", "ranking", rows, at_20, claim)

    backbones = _rows({name: baselines[name] for name in ("SASRec", "LLM-ESR", "DuoRec")})
    rows = [row for own in backbones for row in _after(own, [Row(f"{own.label} +UF", f"{own.recipe}+uf")])]
    claim = "+UF raises HR@20 by 7.5% to 13.6%, and NDCG@20 by 7.4% to 13.3%."
    yield Table("uf", "Other models with UFRec's losses", "ranking", rows, at_20, claim)

    for study, symbol, claim in (
        ("horizon", "K", "K = 4 is best on Yelp, and 2 elsewhere."),
        ("temperature", "τ", "The best τ is from 3 to 5."),
        ("contrast", "λ", "The best λ is from 0.05 to 0.2."),
    ):
        rows = _varied("ufrec", "ranking", f"objectives.future.{study}", symbol)
        columns = _columns("validation", "all", *metrics[2:])
        yield Table(study, f"The effect of {symbol}", "ranking", rows, columns, claim)

    # The paper counts a user's test event too.
    groups = Group("5 events", 4, 5), Group("6-8 events", 5, 8), Group("9+ events", 8)
    claim = "On Yelp and Sports, UFRec beats FENRec in every group, and both do worse on shorter histories."
    for column in at_20:
        rows, columns = _after(Row("FENRec", "fenrec"), [ufrec]), [replace(column, group=g) for g in groups]
        yield Table("lengths", "Users by their number of events", "ranking", rows, columns, claim)


def _s2pnm() -> Iterator[Table]:
    def tuned(label: str, recipe: str, *strengths: str) -> Row:
        return Row(label, recipe, tuned=True, strengths=strengths)

    s2pnm = tuned("S2PNM", "s2pnm")
    large = Row("S2PNM, large", "s2pnmpaper", quoted_as="S2PNM")
    rmse = Column("test", "frozen", "rmse")
    top_five = _columns("test", "unseen", "precision@5", "hr@5", "ndcg@5")

    raters = [
        *_rows({"BiasedMF": "biasedmf", "SVD++": "svdpp", "TimeSVD++": "timesvdpp"}, tuned=True),
        tuned("GLOMA", "gloma", "objectives.local_error"),
        tuned("MRMA", "mrma"),
        tuned("I-AutoRec", "autorec", "objectives.reconstruction"),
        tuned("CF-NADE", "cfnade", "objectives.ordinal.weights", "objectives.ordinal.biases"),
        tuned("RRN", "rrn"),
    ]
    columns = [replace(rmse, part="validation"), rmse, replace(rmse, scope="rolling")]
    claim = "On Netflix, S2PNM has the lowest RMSE."
    rows = _after(s2pnm, [large, *raters])
    yield Table("comparison", "Rating", "rating", rows, columns, claim)

    half_lives = {f"{days} days": {"model.half_life_days": days} for days in (7, 90, 365)}
    rankers = [
        tuned("SASRec", "sasrec", "train.weight_decay"),
        tuned("BPR", "bpr"),
        tuned("eALS", "eals", "model.penalty"),
        *_rows({"NeuMF": "neumf", "RUM": "rum", "SHAN": "shan", "SVD++": "svdpp"}, tuned=True),
        tuned("Transitions", "transitions", "model.shrink"),
        Row("Recent popularity", "recentpopular", tuned=True, alternatives=half_lives),
        *_rows({"Repeat": "repeat", "Popularity": "popular"}),
    ]
    claim = "On Baby, S2PNM beats SASRec, the best baseline, by 0.99%, 2.54% and 6.10% in these three."
    rows = _after(s2pnm, [large, *rankers])
    yield Table("comparison", "Ranking", "ranking", rows, top_five, claim)

    tasks: dict[Task, list[Column]] = {"rating": columns[1:], "ranking": top_five}
    for task, columns in tasks.items():
        parts = (Row(f"S2PNM-{name}", "s2pnm", {"model.variant": name}) for name in ("stat", "dynm"))
        rows = _after(Row("S2PNM", "s2pnm"), parts)
        claim = "The whole model beats both parts, and the dynamic part beats the static one."
        yield Table("ablation", "Static and dynamic parts", task, rows, columns, claim)
        for study, symbol, claim in (
            ("atoms", "d_dict", "Accuracy rises with the dictionary's size."),
            ("gru", "d_GRU", "Accuracy rises up to 256 units, and ranking falls at 512."),
            ("dim", "d_user", "Accuracy rises with the width."),
        ):
            rows = _varied("s2pnm", task, f"model.{study}", symbol)
            held_in = [replace(column, part="validation") for column in columns]
            yield Table(study, f"The effect of {symbol}", task, rows, held_in, claim)

    title, longer = "Users by their events before the test part", [Group("10-19", 10, 20), Group("20+", 20)]
    columns = [replace(rmse, group=group) for group in (Group("0-4", 0, 5), Group("5-9", 5, 10), *longer)]
    claim = "On Netflix, S2PNM beats MRMA by 1.5% or more in every group, and by 3.3% below 5 ratings."
    yield Table("lengths", title, "rating", _after(tuned("MRMA", "mrma"), [s2pnm]), columns, claim)
    columns = [replace(top_five[1], group=group) for group in (Group("0-9", 0, 10), *longer)]
    claim = "S2PNM beats RUM in every group, and by 17.0% below 10 ratings."
    yield Table("lengths", title, "ranking", _after(tuned("RUM", "rum"), [s2pnm]), columns, claim)


PAPERS = {"ufrec": _ufrec, "s2pnm": _s2pnm}
