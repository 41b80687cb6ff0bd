"""Turn the text of a time column into an exact sort key, and the key into microseconds since 1970.

The key is `moment`, a whole number of the log's own unit (nanoseconds for dates), and its `fraction` in
parts of 10^18. Both have the sign of the time.
"""

import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.workspace import select

logger = logging.getLogger("seqrec")

SPREADSHEET_ROUNDED = r"^\d[.,]\d{1,5}E\+(09|1\d)$"

_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
# Spellings of a number that have one reading only.
_DECIMAL_COMMA = r"\d{4,},\d+|\d+,(\d\d?|\d{4,})"
_SEPARATORS = "[,.' \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
_GROUPED = rf"\d{{1,3}}({_SEPARATORS}\d{{3}}){{2,}}"
_YEAR_FIRST = r"\d{4}-\d\d?-\d\d?"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?"
_CLOCK = r"[T ]\d\d?:\d\d(:\d\d(\.\d+)?)?"
_OFFSET = r"(:\d\d(\.\d+)?)([+-][01]\d(:?[0-5]\d)?)$"
_CLOCKS = ["%H:%M", "%H:%M:%S", "%I:%M %p", "%I:%M:%S %p", "%H:%M:%S.%f"]
_OTHER_FORMATS = [
    f"{day} {clock}".strip()
    for day in ("%Y-%m-%d", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%d %B %Y", "%B %d, %Y")
    for clock in ("", *_CLOCKS)
]
_SHORT_YEAR_FORMATS = [f"%y-%m-%d {clock}".strip() for clock in ("", *_CLOCKS)]
_GROUPS = {"day-first": r"\3-\2-\1", "month-first": r"\3-\1-\2"}
_COMPACT = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d[0-5]\d([0-5]\d)?"
# Other programs' spellings, rewritten in this order to ones that are parsed.
_RESPELLINGS = {
    "[\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]": " ",
    r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*,? | ?(Z|GMT|UTC)$| \([\pL ]+\)$": "",
    r"^(\pL{3}) +(\d\d?) ([\d:.]{8,})(?: UTC| GMT)?( [+-]\d{4})? (\d{4})$": r"\2 \1 \5 \3\4",  # ctime
    r"^(\pL{3}) (\d\d?) (\d{4})": r"\2 \1 \3",  # JavaScript
    r" (GMT|UTC)([+-])": r"\2",
    r"^(\d{4})年(\d\d?)月(\d\d?)日": r"\1-\2-\3",
    r"^(\d{4})[./](\d\d?)[./](\d\d?)": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d)$": r"\1-\2-\3 \4:\5",
    r"^(\d\d?)/(\pL{3})/(\d{4}):": r"\1 \2 \3 ",
    r"^(\d\d?-\pL{3}-)([7-9]\d)\b": r"\119\2",
    r"^(\d\d?-\pL{3}-)(\d\d)\b": r"\120\2",
    r"(:\d\d),(\d)": r"\1.\2",
    r"(\d) ([+-]\d\d:?\d\d)$": r"\1\2",
}
# Seconds or a finer unit from 1995 to 2033, or a day such as 20240131.
_RECENT = r"([89]\d{8}|1\d{9})(\d{3}){0,3}(\.\d+)?|(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])"
_OF_TIME = r"(?i)dat[aeu]|time|when|day|fecha|(\b|_)(dt|at|on)$"
_SAMPLE = 101

Unit = Callable[[np.ndarray, np.ndarray | int], np.ndarray]
"""From a `moment` and its `fraction` to microseconds."""

# Numbers are in the first unit that puts them all before the year 5138. Each has its digits after a second.
_UNITS = [
    (1e11, "seconds", 0),
    (1e14, "milliseconds", 3),
    (1e17, "microseconds", 6),
    (1e19, "nanoseconds", 9),
]
_MONTH_DAYS = [100 * month + day for month in range(1, 13) for day in range(1, 32)]
_SPREADSHEET_1970 = 25_569


@dataclass(frozen=True)
class TimeFormat:
    numeric: bool
    dates: str | None = None
    """`day-first` or `month-first`, for dates with the year last."""
    short_years: bool = False
    second: int | None = None
    """For numbers that are plainly recent dates: one second in their unit."""

    @property
    def expected(self) -> str:
        if self.numeric:
            return "a number of seconds, or of a finer unit, like the others"
        if self.dates:
            return f"a {'day-month' if self.dates == 'day-first' else 'month-day'}-year date like the others"
        return "a date-time such as 2024-01-31 09:30:00"

    @property
    def swapped(self) -> Self:
        """With day and month the other way round."""
        return replace(self, dates="day-first" if self.dates == "month-first" else "month-first")

    def parse(self, texts: pa.Array) -> dict[str, pa.Array]:
        """`moment`, which is null for a bad time, and `fraction` if any time may have one."""
        if self.numeric:
            return parse_numbers(texts)
        if self.dates is None and (moments := _iso(texts)) is not None:
            return {"moment": moments}
        spelled = (distinct := texts.dictionary_encode()).dictionary
        for pattern, replacement in _RESPELLINGS.items():
            spelled = pc.replace_substring_regex(spelled, pattern, replacement)
        text = f"regexp_replace(text, '{_YEAR_LAST}', '{_GROUPS[self.dates]}')" if self.dates else "text"
        short = _SHORT_YEAR_FORMATS if self.short_years else "NULL::VARCHAR"
        # The patterns keep from DuckDB what it would misread: "03:00 PM", "CST", "epoch". Offsets are taken
        # off first, as strptime applies one row's to the next row that has none.
        parsed = select(
            {"text": spelled},
            rf"""SELECT try(CASE
                    WHEN regexp_matches(local, '^\d\d-\d') THEN epoch_ns(try_strptime(local, {short}))
                    WHEN regexp_full_match(local, '{_YEAR_FIRST}({_CLOCK})?')
                        THEN epoch_ns(local::TIMESTAMP_NS)
                    WHEN regexp_matches(local, '\d{{4}}') THEN epoch_ns(try_strptime(local, {_OTHER_FORMATS}))
                 END - (zone // 100 * 60 + zone % 100) * 60000000000)
                 FROM (SELECT regexp_replace({text}, '{_OFFSET}', '\1') AS local,
                           rpad(replace(regexp_extract(text, '{_OFFSET}', 3), ':', ''), 5, '0')::INT AS zone
                       FROM input)""",
        )
        return {"moment": parsed.column(0).take(distinct.indices).combine_chunks()}


def find_time_format(
    columns: Callable[[], Iterable[pa.Array]], log: str, given: str | None, usual: str | None
) -> TimeFormat:
    """The form that most of the first times have, which every other must share.

    `columns` reads the times anew. The order of day and month is the `given` one, or else the one that a row
    settles, or else the `usual` one.
    """
    filled = (times.filter(pc.not_equal(times, "")) for times in columns())
    sample: list[str] = next((times[:_SAMPLE].to_pylist() for times in filled if len(times)), [])
    if not (found := _format_of(sample)).dates:
        return found
    if given:
        return TimeFormat(False, given, short_years=True)
    example = next(match for time in sample if (match := re.match(_YEAR_LAST, time)))
    problem = "has a two-digit year, so its order is not certain"
    if len(example[3]) == 4:
        problem = "may be day first or month first, and no row settles it"
        if order := _settled_order(columns()):
            logger.info(f"Dates are read {order.replace('-', ' ')}, the only order that fits")
            return TimeFormat(False, order)
    if usual:
        return TimeFormat(False, usual, short_years=True)
    raise SeqrecError(
        f"{log}: the date {example.string[:80]!r} {problem}; give --dates day-first or --dates month-first"
    )


def are_dates(values: Iterable[str], name: str = "") -> bool:
    """Whether nearly all that are not empty are plainly dates: written out, or recent Unix times.

    A spreadsheet's day numbers could be anything, so they count only if the column's `name` speaks of time.
    """
    if not (sample := list(filter(None, values))[:_SAMPLE]):
        return False
    if (form := _format_of(sample)).numeric:
        recent = _RECENT + r"|(3[5-9]|4\d)\d{3}([.,]\d+)?" * bool(re.search(_OF_TIME, name))
        return sum(bool(re.fullmatch(recent, value)) for value in sample) >= 0.9 * len(sample)
    texts = pa.array(sample)
    read = pc.coalesce(*(each.parse(texts)["moment"] for each in (form, form.swapped)))
    return read.null_count <= 0.1 * len(sample)


def _format_of(sample: list[str]) -> TimeFormat:
    """Dates with the year last are taken to be day first."""
    year_last = [time for time in sample if re.match(_YEAR_LAST, time)]
    if year_last and 2 * len(year_last) + (year_last[0] == sample[0]) > len(sample):
        return TimeFormat(False, "day-first", short_years=True)
    numeric = f"{_NUMBER}|{_DECIMAL_COMMA}|{_GROUPED}|{SPREADSHEET_ROUNDED}"
    numbers = [time for time in sample if re.fullmatch(numeric, time)]
    compact = sum(bool(re.fullmatch(_COMPACT, time)) for time in numbers)
    if 2 * len(numbers) < len(sample) or compact > 0.9 * len(numbers):
        return TimeFormat(False)
    return TimeFormat(True, second=_second(numbers))


def _second(numbers: list[str]) -> int | None:
    """One second in the unit that makes most of them dates from 1990 to 2100, if nearly all are such."""
    moments = (
        parse_numbers(pa.array(numbers, pa.string()))["moment"].drop_null().to_pylist() if numbers else []
    )
    units = [10**digits for digits in (0, 3, 6, 9)]
    recent = Counter(unit for moment in moments for unit in units if 6.3e8 * unit <= moment < 4.1e9 * unit)
    return recent.most_common(1)[0][0] if recent.total() >= max(0.8 * len(moments) - 1, 1) else None


def _settled_order(columns: Iterable[pa.Array]) -> str | None:
    """The order of the first date that exists in one order only."""
    for texts in map(pc.unique, columns):
        day, month = (TimeFormat(False, order).parse(texts)["moment"].is_valid() for order in _GROUPS)
        if (row := pc.index(pc.xor(day, month), True).as_py()) >= 0:
            return "day-first" if day[row].as_py() else "month-first"
    return None


def _iso(texts: pa.Array) -> pa.Array | None:
    """Arrow's much faster parser, for times that are all ISO, all with an offset or all without."""
    low, high = (end.as_py() or "" for end in pc.min_max(texts).values())
    # Outside these years, nanoseconds overflow.
    if (
        low >= "1678"
        and high < "2262"
        and (form := re.fullmatch(rf"[\d-]{{10}}({_CLOCK}(Z|[+-][\d:]+)?)?", low))
    ):
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.timestamp("ns", "UTC" if form[4] else None)).cast(pa.int64())
    return None


def parse_numbers(texts: pa.Array) -> dict[str, pa.Array]:
    if pc.all(pc.ascii_is_decimal(texts)).as_py() and pc.max(pc.binary_length(texts)).as_py() < 19:
        return {"moment": texts.cast(pa.int64())}
    # DuckDB's floor() would take the number through a DOUBLE, and lose digits.
    parsed = select(
        {"text": texts},
        f"""SELECT (number - number % 1)::BIGINT AS moment,
                   ((number % 1)::DECIMAL(19, 18) * 1000000000000000000)::BIGINT AS fraction
            FROM (SELECT CASE WHEN abs(try_cast(plain AS DOUBLE)) < 9e18
                              THEN try_cast(plain AS DECIMAL(38, 18)) END AS number
                  FROM (SELECT CASE WHEN regexp_full_match(text, '{_NUMBER}') THEN text
                                    WHEN regexp_full_match(text, $3) THEN replace(text, ',', '.')
                                    WHEN regexp_full_match(text, $1) THEN regexp_replace(text, $2, '', 'g')
                               END AS plain FROM input))""",
        _GROUPED,
        _SEPARATORS,
        _DECIMAL_COMMA,
    )
    return {name: parsed[name].combine_chunks() for name in parsed.column_names}


@dataclass(frozen=True)
class Magnitudes:
    """What tells the unit. Those of two stretches of a log add up."""

    largest: int = 0
    like_seconds: str | None = None
    """The place of the first time that is a recent date if it is in seconds."""
    between: bool = False
    """Whether any is too large for that, and too small for a recent date in milliseconds."""
    days: bool = True
    """Whether all are a spreadsheet's numbers for the days from 1995 to 2050."""
    compact: bool = True
    """Whether all are dates such as 20240131."""

    def __add__(self, other: Self) -> Self:
        return type(self)(
            max(self.largest, other.largest),
            self.like_seconds or other.like_seconds,
            self.between or other.between,
            self.days and other.days,
            self.compact and other.compact,
        )

    @classmethod
    def of(cls, moments: np.ndarray, kept: np.ndarray, place: Callable[[int], str]) -> Self:
        if not len(moments := moments[kept]):
            return cls()
        sizes, low, high = np.abs(moments), moments.min(), moments.max()
        seconds = (sizes >= 5 * 10**8) & (sizes <= 4 * 10**9)
        return cls(
            int(sizes.max()),
            place(np.flatnonzero(kept)[seconds.argmax()]) if seconds.any() else None,
            ((sizes > 4 * 10**9) & (sizes <= 5 * 10**11)).any(),
            34_700 <= low <= high <= 55_153,
            1900_00_00 < low <= high < 2100_00_00 and bool(np.isin(moments % 10_000, _MONTH_DAYS).all()),
        )

    def unit(self) -> Unit:
        if self.like_seconds and self.largest > 5e11 and not self.between:
            raise SeqrecError(
                f"{self.like_seconds}: this time is in seconds but others are finer; use one unit"
            )
        if self.days or self.compact:
            logger.info("Times are read as %s", "a spreadsheet's day numbers" if self.days else "YYYYMMDD")
            return _from_days if self.days else _from_compact
        name, digits = next((name, digits) for limit, name, digits in _UNITS if self.largest < limit)
        if self.largest < 1e8:
            logger.warning(
                "The times are too small to be dates: they order the events, but their unit is unknown"
            )
        else:
            logger.info("Times are read as %s since 1970", name)
        return partial(_from_epoch, digits)


def _from_epoch(digits: int, moments: np.ndarray, fractions: np.ndarray | int) -> np.ndarray:
    if digits >= 6:
        return np.sign(moments) * (np.abs(moments) // 10 ** (digits - 6))
    part = 10 ** (12 + digits)
    return moments * 10 ** (6 - digits) + np.sign(fractions) * ((np.abs(fractions) + part // 2) // part)


def _from_days(moments: np.ndarray, fractions: np.ndarray | int) -> np.ndarray:
    """To the second, as a spreadsheet writes too few digits for more."""
    return np.rint((moments - _SPREADSHEET_1970 + fractions / 1e18) * 86_400).astype(np.int64) * 10**6


def _from_compact(moments: np.ndarray, _fractions: np.ndarray | int) -> np.ndarray:
    months = ((moments // 10_000 - 1970) * 12 + moments // 100 % 100 - 1).astype("datetime64[M]")
    return (months + (moments % 100 - 1).astype("timedelta64[D]")).astype("datetime64[us]").astype(np.int64)


NANOSECONDS: Unit = partial(_from_epoch, 9)
