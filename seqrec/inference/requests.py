"""Ids, events and requests as a caller types them. Python, the export and the server all check them here."""

import math
from collections.abc import Mapping, Set
from itertools import zip_longest
from numbers import Integral, Real
from typing import Annotated, Any, Literal, Self
from uuid import UUID

import numpy as np
import pyarrow as pa
from pydantic import BeforeValidator, Field, PositiveInt, ValidationError, model_validator

from seqrec.data.histories import ALONE, ASKED, EVENT_COLUMNS, SECOND, UNKNOWN, Histories
from seqrec.errors import SeqrecError
from seqrec.inference.options import DEFAULT_K, Moment
from seqrec.settings import Settings


def id_text(value: object) -> str:
    """Without the spaces round it, as in a log."""
    if isinstance(value, bool) or not isinstance(value, str | Integral | UUID):
        raise ValueError(f"{value!r:.80} is no id; give integers or text")
    text = str(value).strip()
    text.encode()  # half a character raises a ValueError here, and not deep in Arrow
    return text


def _in_order(values: object) -> object:
    if isinstance(values, Set | Mapping) or hasattr(values, "columns"):
        raise ValueError("give a list, or one column, oldest event first; a table of events is a `log`")
    return values.to_pylist() if isinstance(values, pa.Array | pa.ChunkedArray) else values


def _without_nan(value: object) -> object:
    return None if isinstance(value, Real) and not isinstance(value, int) and math.isnan(value) else value


def _values(given: object) -> list[object]:
    """One value of an attribute, or several."""
    several = given if isinstance(given, list) else [given]
    return [str(value) if isinstance(value, bool | float) else value for value in several]


IdText = Annotated[str, BeforeValidator(id_text)]
Rating = Annotated[float | None, BeforeValidator(_without_nan)]
Label = Annotated[IdText | None, BeforeValidator(_without_nan)]
_FIRST_FAULT, _ORDERED = Field(fail_fast=True), BeforeValidator(_in_order)
Ids = Annotated[list[IdText], _FIRST_FAULT]
Where = dict[IdText, Annotated[Ids, BeforeValidator(_values)]]


class Typed(Settings):
    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        """The message names the first fault only, as what was given can be long."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            problem = error.errors()[0]
        field, cause = ".".join(map(str, problem["loc"]))[:80], problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "extra_forbidden":
            raise SeqrecError(f"unknown field {field!r}; the fields are {', '.join(cls.model_fields)}")
        raise SeqrecError(f"bad value for {field!r}: {cause}" if field else cause)


class TypedEvents(Typed):
    """One history, oldest event first."""

    history: Annotated[list[IdText], _FIRST_FAULT, _ORDERED] | None = None
    times: Annotated[list[Moment], _FIRST_FAULT, _ORDERED] | None = None
    ratings: Annotated[list[Rating], _FIRST_FAULT, _ORDERED] | None = None
    types: Annotated[list[Label], _FIRST_FAULT, _ORDERED] | None = None
    baskets: Annotated[list[Label], _FIRST_FAULT, _ORDERED] | None = None
    quantities: Annotated[list[Rating], _FIRST_FAULT, _ORDERED] | None = None
    events: None = None
    """An object for each event, in place of the lists. It is turned into those."""

    @model_validator(mode="before")
    @classmethod
    def _as_lists(cls, given: Any) -> Any:
        if not isinstance(given, Mapping) or (events := given.get("events")) is None:
            return given
        if both := [name for name in ASKED.values() if given.get(name) is not None]:
            raise ValueError(f"give events or {both[0]}, not both")
        if not isinstance(events, list | tuple) or not all(
            isinstance(e, Mapping) and "item" in e for e in events
        ):
            raise ValueError('events must be a list of objects that have an item, such as {"item": "a"}')
        keys = {key for event in events for key, value in event.items() if value is not None} | {"item"}
        if unknown := sorted(map(str, keys - ASKED.keys())):
            raise ValueError(f"an event has no {unknown[0]!r:.80}; its fields are {', '.join(ASKED)}")
        return {**given, "events": None} | {ASKED[key]: [event.get(key) for event in events] for key in keys}

    @model_validator(mode="after")
    def _line_up(self) -> Self:
        for name in ASKED.values():
            if (values := getattr(self, name)) is not None and len(values) != len(self.history or ()):
                raise ValueError(f"{name} must have one value for each item of the history")
        if self.times and self.times != sorted(self.times):
            raise ValueError("times must not decrease; give the history oldest first")
        return self

    def histories(self, items: list[int], rules: Mapping[str, Any]) -> Histories:
        """`items` has the model's index for each id of the history, and its log was read by these `rules`.

        As there, returns are left out.
        """
        stored = {name: getattr(self, column.asked, None) for name, column in EVENT_COLUMNS.items()}
        stored |= {"items": items, "baskets": self._basket_numbers(rules.get("ties") == "together")}
        stored |= {"types": None, "targets": self._among(rules.get("target_events"))}
        if self.times:
            stored["timestamps"] = [round(time.timestamp() * SECOND) for time in self.times]
        events = {
            name: np.array(values, EVENT_COLUMNS[name].dtype)
            for name, values in stored.items()
            if values is not None
        }
        histories = Histories(offsets=np.array([0, len(items)]), users=np.array([UNKNOWN]), **events)
        if not (self.quantities or self.types):
            return histories
        kept = ~(histories.filled("quantities") < 0) & (self._among(rules.get("keep_events")) or True)
        return histories.select(kept, np.array([0, kept.sum()]), histories.users)

    def _among(self, wanted: list[str] | None) -> list[bool] | None:
        """Which events have one of these types, or none at all."""
        names = {name.lower() for name in wanted or ()}
        return [not name or name.lower() in names for name in self.types] if names and self.types else None

    def _basket_numbers(self, by_time: bool) -> list[int] | None:
        pairs = zip_longest(self.baskets or (), self.times or () if by_time else ())
        if not (keys := [basket or time for basket, time in pairs]):
            return None
        numbers = {key: number for number, key in enumerate(keys)} | {None: ALONE}
        return [numbers[key] for key in keys]


class Request(Typed):
    k: PositiveInt = DEFAULT_K
    deny: Ids | None = None


class Visit(Request, TypedEvents):
    user: IdText | None = None
    seen: Literal["keep", "drop"] | None = None
    at: Moment | None = None

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if self.history is None and self.user is None:
            raise ValueError("give a history, which is a list of item ids and may be empty, or a user")
        return self


class Filters(Request):
    allow: Ids | None = None
    where: Where | None = None
    where_not: Where | None = None


class Recommend(Visit, Filters):
    exact: bool = False


class Similar(Filters):
    item: IdText
