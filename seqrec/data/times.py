"""Turn the text of a time column into an exact sort key and microseconds since 1970."""

import logging
from dataclasses import dataclass

from seqrec.data.source import Source
from seqrec.data.workspace import Workspace

logger = logging.getLogger("seqrec")

_INTEGER = r"[+-]?\d+"
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_YEAR_FIRST = r"\d{4}[-/]\d\d?[-/]\d\d?"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}),?"
_CLOCK = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r"Z|[+-]\d\d(:?\d\d)?| UTC"
_OTHER_FORMATS = [
    f"{day}{clock}"
    for day in ("%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y")
    for clock in ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", " %H:%M:%S %z", " %H:%M:%S.%f %z")
]
_SPREADSHEET_ROUNDED = r"\d[.,]\d{1,5}E\+(09|1\d)"

# DuckDB's floor() would take a BIGINT through a DOUBLE, and lose digits.
_WHOLE = "(moment - moment % 1)::BIGINT"
_FROM_NANOSECONDS = f"{_WHOLE} // 1000"
# Numbers are in the first unit that puts them all before the year 5138.
_UNITS = [
    (1e11, "seconds", "(moment * 1000000)::BIGINT"),
    (1e14, "milliseconds", "(moment * 1000)::BIGINT"),
    (1e17, "microseconds", _WHOLE),
    (float("inf"), "nanoseconds", _FROM_NANOSECONDS),
]


@dataclass(frozen=True)
class TimeFormat:
    moment: str
    """SQL from the text `time` to a number in the log's own precision; NULL for a bad time."""
    microseconds: str
    """SQL from `moment` to microseconds."""
    expected: str


def find_time_format(work: Workspace, source: Source) -> TimeFormat:
    """The format of the first time in `raw`, which every other must share."""
    first, is_number, is_year_last = work.first(
        f"""SELECT time, regexp_full_match(time, '{_NUMBER}'), regexp_matches(time, '{_YEAR_LAST}')
            FROM raw LIMIT 1"""
    )
    if is_number:
        return _number_format(work, source)
    if not is_year_last:
        return TimeFormat(_nanoseconds("time"), _FROM_NANOSECONDS, "a date-time such as 2024-01-31 09:30:00")
    order, groups = _day_month_order(work, source, first)
    logger.info("Dates are read as %s, the only order that fits", order)
    year_first = f"regexp_replace(time, '{_YEAR_LAST}', '{groups}')"
    return TimeFormat(_nanoseconds(year_first), _FROM_NANOSECONDS, f"a {order} date like the others")


def _number_format(work: Workspace, source: Source) -> TimeFormat:
    rounded = work.first(
        f"SELECT rowid, time FROM raw WHERE regexp_full_match(time, '{_SPREADSHEET_ROUNDED}') LIMIT 1"
    )
    if rounded:
        raise source.error_at(
            rounded[0], f"the time {rounded[1]!r} was rounded by a spreadsheet; export it with all its digits"
        )
    integers, largest, like_seconds, between = work.first(
        f"""SELECT bool_and(regexp_full_match(time, '{_INTEGER}')), max(size) FILTER (size < 9e18),
                   min(row) FILTER (size BETWEEN 5e8 AND 4e9), count(*) FILTER (size BETWEEN 4e9 AND 5e11)
            FROM (SELECT rowid AS row, time, abs(try_cast(time AS DOUBLE)) AS size FROM raw)"""
    )
    largest = largest or 0
    if like_seconds is not None and largest > 5e11 and not between:
        raise source.error_at(like_seconds, "this time is in seconds but others are finer; use one unit")
    unit, microseconds = next((unit, sql) for limit, unit, sql in _UNITS if largest < limit)
    logger.info("Times are read as %s since 1970", unit)
    if largest < 1e8:
        logger.warning(
            "The times are too small to be dates: they order the events, but their unit is unknown"
        )
    moment = f"""CASE WHEN regexp_full_match(time, '{_NUMBER}') AND abs(try_cast(time AS DOUBLE)) < 9e18
        THEN try_cast(time AS {"BIGINT" if integers else "DECIMAL(38, 18)"}) END"""
    return TimeFormat(moment, microseconds, "a number of seconds, or of a finer unit, like the others")


def _day_month_order(work: Workspace, source: Source, example: str) -> tuple[str, str]:
    """The order that the earliest unambiguous date has, and the groups that put it year first."""
    settling = work.first(
        f"""SELECT try_cast(regexp_extract(time, '{_YEAR_LAST}', 1) AS INTEGER) > 12 AS day_first FROM raw
            WHERE day_first OR try_cast(regexp_extract(time, '{_YEAR_LAST}', 2) AS INTEGER) > 12 LIMIT 1"""
    )
    if not settling:
        raise source.error_at(
            0,
            f"{example!r} may be day first or month first, and no row settles it; write dates as 2024-01-31",
        )
    return ("day-month-year", r"\3-\2-\1") if settling[0] else ("month-day-year", r"\3-\1-\2")


def _nanoseconds(text: str) -> str:
    # The patterns keep from DuckDB's casts what they would misread: "03:00 PM", "CST", "epoch".
    return f"""CASE
        WHEN regexp_full_match({text}, '{_YEAR_FIRST}({_CLOCK}Z?)?')
            THEN epoch_ns(try_cast({text} AS TIMESTAMP_NS))
        WHEN regexp_full_match({text}, '{_YEAR_FIRST}{_CLOCK}({_OFFSET})')
            THEN epoch_ns(try_cast({text} AS TIMESTAMPTZ_NS))
        WHEN regexp_matches({text}, '\\d{{4}}')
            THEN try(epoch_ns(try_strptime({text}, {_OTHER_FORMATS})))
    END"""
