"""How lists are asked for."""

import csv
from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, PositiveInt

from seqrec.ingest.options import Time
from seqrec.options import PYTHON_ONLY, Flag, Options, declared, pair

DEFAULT_K = 10
DEFAULT_RECALL = 0.97


def typed_ids(*texts: str) -> list[str]:
    """Ids with commas between them. One that has a comma is quoted, as in CSV."""
    rows = (row for text in texts for row in csv.reader(text.splitlines(), skipinitialspace=True))
    return [item.strip() for row in rows for item in row]


def _conditions(texts: list[str]) -> dict[str, list[str]]:
    conditions: dict[str, list[str]] = {}
    for attribute, value in (pair(text, "NAME=VALUE, such as genres=Comedy") for text in texts):
        conditions.setdefault(attribute.casefold(), []).append(value)
    return conditions


def _present(time: datetime) -> datetime:
    if time != time:  # pandas' NaT
        raise ValueError("this time is missing")
    return time


Columns = dict[str, Any]
"""Any of the `LogOptions`, for a log other than the one that was trained on."""
Moment = Annotated[Time, AfterValidator(_present)]
Items = Annotated[Any, Flag("ID,ID", repeated=True, read=lambda texts: typed_ids(*texts))]
Files = Annotated[
    list[Any],
    BeforeValidator(lambda given: given if isinstance(given, list | tuple) else [given]),
    Flag("FILE", repeated=True),
]
Where = Annotated[Any, Flag("NAME=VALUE", repeated=True, read=_conditions)]


class ListOptions(Options):
    """The lists."""

    k: PositiveInt = DEFAULT_K
    """The length of each list."""
    seen: Literal["keep", "drop"] | None = None
    """Offer the items already in a history? By default, as the run was told or as validated best."""
    at: Annotated[Moment | None, Flag("TIME")] = None
    """With model.times=query, the moment to recommend for. By default, that of a history's last event."""
    exact: bool = False
    """Score every item, even if the model has an index."""


class Offer(Options):
    """What a list may hold."""

    allow: Items = None
    """Offer only these items."""
    allow_file: Files = Field(default_factory=list)
    """Offer only the items in a file: one id a line, CSV or Parquet."""
    deny: Items = None
    """Never offer these items."""
    deny_file: Files = Field(default_factory=list)
    """Never offer the items in a file."""
    where: Where = None
    """Offer only items that have one of the given values of each given attribute."""
    where_not: Where = None
    """Never offer items that have this value of an attribute."""


class Audience(Options):
    """Whose lists, if not everyone's."""

    user: Annotated[Any, Flag("ID")] = None
    """For this user only."""
    users: Annotated[Any, Flag("FILE")] = None
    """For the users in a file: one id a line, CSV or Parquet. In Python, also the ids themselves."""
    history: Annotated[Any, Flag("ID,ID", read=typed_ids)] = None
    """For someone with these items, oldest first."""
    times: Annotated[Any, PYTHON_ONLY] = None
    """When each item of `history` occurred, for a model that reads times."""
    ratings: Annotated[Any, PYTHON_ONLY] = None
    """The rating of each item of `history`, for a model that reads ratings."""
    events: Annotated[Any, PYTHON_ONLY] = None
    """In place of `history`: dicts with an `item`, and any of time, type, basket, quantity and rating."""
    log: Annotated[Any, Flag("FILE")] = None
    """Take the histories from this log, and not from the run's dataset."""
    columns: Annotated[Columns | None, PYTHON_ONLY] = None
    """How to read `log`, such as {"user": "visitor", "encoding": "cp1252"}."""


class IndexOptions(Options):
    """The index."""

    recall: float = Field(DEFAULT_RECALL, ge=0.5, lt=1)
    """The share of the exact lists' items that the index is tuned to find."""


LISTS = declared(Audience, ListOptions, Offer)
SIMILAR = declared(ListOptions, only={"k"}) | declared(Offer)
INDEXING = declared(IndexOptions) | declared(Audience, only={"log", "columns"})
