"""How a log is read and prepared."""

import io
import re
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, PositiveInt

from seqrec.options import Flag, Options


def _as_list(value: Any) -> Any:
    """One value, or several with commas between them, will do for a list."""
    if not isinstance(value, str | int):
        return value
    return [name.strip() for name in str(value).split(",") if name.strip()]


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
Time = Annotated[
    datetime, BeforeValidator(_as_time), AfterValidator(lambda time: time.replace(tzinfo=time.tzinfo or UTC))
]
Encoding = Annotated[Annotated[str, AfterValidator(_known_encoding)] | None, Flag("NAME")]
Date = Annotated[Time | None, Flag("DATE")]
Column = Annotated[str | None, Flag("COLUMN")]
Columns = Annotated[Names | None, Flag("COLUMN,COLUMN")]


class ColumnOptions(Options):
    """The log's columns, if they are not recognised."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    user: Column = None
    """The column of users. Any column is given by its name, or its number counted from 1."""
    item: Column = None
    """The column of items. A path such as events.aid may lead through a list, whose elements are events."""
    time: Column = None
    """The column of times."""
    rating: Column = None
    """The column of ratings."""
    date: Column = None
    """The column of dates, where the times are times of day."""
    tiebreak: Column = None
    """The column of numbers that order a user's events of one time."""
    event: Column = None
    """The column of event types."""
    basket: Column = None
    """The column of order ids. A user's rows that share one are a basket."""
    quantity: Column = None
    """The column of quantities. A negative row is a return, and is dropped."""


class LogOptions(ColumnOptions):
    """Reading the log."""

    encoding: Encoding = None
    """The text's encoding, such as cp1252, if it is not UTF-8."""
    dates: Literal["day-first", "month-first"] | None = None
    """How to read dates such as 01/02/2024."""
    layout: Literal["events", "histories", "counted"] | None = None
    """Whether a line without a header is an event, a user and their items, or a count and those items."""
    ties: Literal["together", "ordered"] | None = None
    """Whether a user's events of one time are a basket, as by default, or follow the order of the file."""
    float_ids: Literal["whole", "keep"] | None = None
    """Whether an id such as 17850.0 is 17850. By default it is where its whole column is written so."""
    target_events: Annotated[Names, Flag("TYPE,TYPE")] = Field(default_factory=list)
    """Predict the events of these types only. The others are history."""
    keep_events: Annotated[Names, Flag("TYPE,TYPE")] = Field(default_factory=list)
    """Keep the events of these types only."""
    min_rating: float | None = None
    """Drop events rated lower, or not at all."""
    drop_users: Annotated[Names, Flag("ID,ID")] = Field(default_factory=list)
    """Drop the events of these users."""
    drop_items: Annotated[Names, Flag("ID,ID")] = Field(default_factory=list)
    """Drop the events of these items."""


class DatasetOptions(LogOptions):
    """Making the dataset."""

    bad_rows: Annotated[Annotated[str, BeforeValidator(_table_file)] | None, Flag("FILE", path=True)] = None
    """Set malformed rows aside in this .csv or .parquet file. Without it, the first one stops the job."""
    since: Date = None
    """Drop events before this."""
    until: Date = None
    """Drop events from this on."""
    drop_duplicates: bool = False
    """Keep one event of a user, item and time."""
    drop_repeats: Literal["consecutive", "all"] | None = None
    """Drop a user's repeats of an item."""
    min_user_events: PositiveInt = 1
    """Drop users with fewer events (iterated k-core)."""
    min_item_events: PositiveInt = 1
    """Drop items with fewer events (iterated k-core)."""
    split: Literal["time", "leave-one-out", "user-fraction"] | None = None
    """Which events are held out. By default `time`, or `leave-one-out` for a log without times."""
    split_column: Column = None
    """The column of your own split, with values such as train, validation and test."""
    fresh_from: Date = None
    """Hold out only events from this time on, such as those that an earlier model has not seen."""
    partitions: int | None = Field(None, ge=1, le=4096)
    """Prepare on Ray in this many partitions, or with 1 in this process. The result is the same."""


class PrepareOptions(DatasetOptions):
    """The items' titles, text and attributes."""

    items: Annotated[Any, Flag("FILE", path=True)] = None
    """A file with a row for each item. In Python, also a table or a data frame."""
    items_id: Column = None
    """Its column of ids, if not recognised."""
    items_title: Column = None
    """Its column of titles, if not recognised."""
    items_text: Columns = None
    """Its columns of text."""
    items_attributes: Columns = None
    """Its columns of attributes."""
    items_vector: Column = None
    """Its column of your own vectors."""
    items_encoding: Encoding = None
    """Its encoding, if it is not UTF-8."""
    items_untouched: Literal["keep", "drop"] | None = None
    """Offer items with text or a vector but no event? By default, unless they would swamp the others."""


class DownloadOptions(Options):
    """Downloading."""

    downloads: Annotated[Any, Flag("FOLDER")] = None
    """Where downloads are kept. By default, seqrec in $XDG_CACHE_HOME or ~/.cache."""
    mirror: Annotated[str | None, Flag("URL")] = None
    """A server with the publisher's paths."""
    titles: bool = True
    """Also take the items' titles and attributes."""
