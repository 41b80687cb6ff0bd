"""How a log is read and prepared."""

import io
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from seqrec.settings import Settings


def _as_list(value: Any) -> Any:
    """One value, or several with commas between them, will do for a list."""
    return [name.strip() for name in str(value).split(",")] if isinstance(value, str | int) else value


def _known_encoding(name: str) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        raise ValueError("give one of Python's text encodings, such as cp1252 or shift_jis") from None
    return name


def _as_time(value: Any) -> Any:
    """What is not ISO is left to pydantic, which reads seconds or milliseconds and refuses the rest."""
    if re.fullmatch(r"\d{1,7}(\.\d*)?", str(value)):
        raise ValueError("give a whole date, such as 2024-01-01")
    with suppress(ValueError):
        return value if re.fullmatch(r"\d{9,}", str(value)) else datetime.fromisoformat(str(value))
    return value


def _table_file(path: Any) -> str:
    if not str(path).lower().endswith((".csv", ".parquet")):
        raise ValueError("name a file that ends in .csv or .parquet")
    return str(path)


Names = Annotated[list[str], BeforeValidator(_as_list)]
Encoding = Annotated[str, AfterValidator(_known_encoding)]
Time = Annotated[
    datetime, BeforeValidator(_as_time), AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))
]
OutFile = Annotated[str, BeforeValidator(_table_file)]


class LogOptions(Settings):
    """A column is given by its name, or its number counted from 1. None recognises it by name."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user: str | None = None
    item: str | None = None
    time: str | None = None
    rating: str | None = None
    date: str | None = None
    """The column of dates, where `time` has times of day."""
    tiebreak: str | None = None
    """The column that orders a user's events of one time."""
    event: str | None = None
    """The column of event types, for `keep_events`."""
    encoding: Encoding | None = None
    dates: Literal["day-first", "month-first"] | None = None
    layout: Literal["events", "histories"] | None = None
    """Whether a line of a text file without a header is an event, or a user and all their items."""
    keep_events: Names = Field(default_factory=list)
    min_rating: float | None = None
    drop_users: Names = Field(default_factory=list)
    drop_items: Names = Field(default_factory=list)


class PrepareOptions(LogOptions):
    bad_rows: OutFile | None = None
    """Where malformed rows are set aside. Without it the first one stops the job."""
    since: Time | None = None
    until: Time | None = None
    drop_duplicates: bool = False
    drop_repeats: Literal["consecutive", "all"] | None = None
    min_user_events: int = Field(default=1, ge=1)
    min_item_events: int = Field(default=1, ge=1)
    split: Literal["leave-one-out", "time", "user-fraction"] | None = None
    """None is `time` for a log with times, and otherwise `leave-one-out`."""
    fresh_from: Time | None = None
    """Hold out only events from this time on, such as those that an earlier model has not seen."""
    partitions: int | None = Field(default=None, ge=1, le=4096)
    """More than one asks for Ray, and one for this process. It never changes the result."""
    items: Any = None
    """A path or a table with a row for each item. The options below name its columns."""
    items_id: str | None = None
    items_title: str | None = None
    items_text: Names | None = None
    items_attributes: Names | None = None
    items_vector: str | None = None
    items_encoding: Encoding | None = None
    items_untouched: Literal["keep", "drop"] | None = None
    """Items with text or a vector but no event. None keeps them unless they would swamp the others."""
