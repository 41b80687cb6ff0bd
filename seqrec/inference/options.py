"""The keywords with which lists are asked for, declared once for type checkers, editors and notebooks."""

import inspect
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import wraps
from typing import Any, TypedDict, TypeVar, cast, get_args

from seqrec.errors import SeqrecError
from seqrec.inference.ids import Id, Ids
from seqrec.ranking.filters import Conditions
from seqrec.ranking.ranker import Seen

Function = TypeVar("Function", bound=Callable[..., Any])
Columns = dict[str, Any]
"""A column for any of the roles user, item, time and rating, and any other of the `LogOptions`."""

DEFAULT_K = 10


class Offer(TypedDict, total=False):
    k: int
    """The length of each list."""
    allow: Ids | None
    """Offer only these items."""
    deny: Ids | None
    """Never offer these."""
    where: Conditions | None
    """Offer only items that have, for each of these attributes, one of the values."""
    where_not: Conditions | None
    """Never offer an item with any of these values."""


class Ranking(Offer, total=False):
    seen: Seen | None
    """Keep or drop the items already in a history. By default, whichever did better on validation."""
    at: datetime | str | None
    """With `model.times=query`, the moment to recommend for. By default, that of a history's last event."""
    exact: bool | None
    """Score every item, even if the model has an index."""


class Request(Ranking, total=False):
    user: Id | None
    """For this user only."""
    users: Ids | None
    """For these users only."""
    log: Any
    """Take the histories from this file or data frame, and not from the run's dataset."""
    columns: Columns | None
    """How to read `log`, such as {"user": "visitor"}."""
    times: Iterable[datetime | str | int | float] | None
    """When each item of `history` occurred, for a model that reads times."""
    ratings: Iterable[float | None] | None
    """The rating of each item of `history`, for a model that reads ratings."""


def check_keywords(function: str, given: Iterable[str], keywords: type) -> None:
    for name in (name for name in given if name not in keywords.__annotations__):
        raise SeqrecError(f"{function} has no option {name!r}; it has {', '.join(keywords.__annotations__)}")


def spelled_out(function: Function) -> Function:
    """Make `**options: Unpack[...]` keywords at run time too: shown by `help`, and refused if misspelt."""
    signature = inspect.signature(function)
    *named, options = signature.parameters.values()
    keywords = get_args(options.annotation)[0]

    @wraps(function)
    def checked(*arguments: Any, **given: Any) -> Any:
        check_keywords(function.__name__, given.keys() - signature.parameters.keys(), keywords)
        return function(*arguments, **given)

    named += [
        inspect.Parameter(
            name, options.KEYWORD_ONLY, default=DEFAULT_K if name == "k" else None, annotation=kind
        )
        for name, kind in keywords.__annotations__.items()
    ]
    checked.__signature__ = signature.replace(parameters=named)  # type: ignore[attr-defined]
    return cast(Function, checked)
