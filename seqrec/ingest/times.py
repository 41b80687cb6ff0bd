"""Turn the text of a time column into an exact sort key.

The key is `moment`, a whole number of the log's own unit (nanoseconds for dates), and its `fraction` in
parts of 10^18. Both have the sign of the time.
"""

import logging
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.readers.source import Source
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
    r"^(Mon|Tue|Wed|Thu|Fri|Sat|Sun)\w*,? | ?(Z|GMT|UTC)$": "",
    r"^(\d{4})[./](\d\d?)[./](\d\d?)": r"\1-\2-\3",
    r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d):?(\d\d)": r"\1-\2-\3 \4:\5:\6",
    r"^(\d{4})(\d\d)(\d\d)[T ]?(\d\d):?(\d\d)$": r"\1-\2-\3 \4:\5",
    r"^(\d\d?)/(\pL{3})/(\d{4}):": r"\1 \2 \3 ",
    r"^(\d\d?-\pL{3}-)([7-9]\d)\b": r"\119\2",
    r"^(\d\d?-\pL{3}-)(\d\d)\b": r"\120\2",
    r"(:\d\d),(\d)": r"\1.\2",
    r"(\d) ([+-]\d\d:?\d\d)$": r"\1\2",
}
_SAMPLE = 101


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


def find_time_format(source: Source) -> TimeFormat:
    """The form that most of the first times have, which every other must share."""
    sample: list[str] = []
    for rows in source.tables():
        times = pc.utf8_trim_whitespace(rows["time"])
        if sample := times.filter(pc.not_equal(times, ""))[:_SAMPLE].to_pylist():
            break
    year_last = [match for time in sample if (match := re.match(_YEAR_LAST, time))]
    if not year_last or 2 * len(year_last) + (year_last[0].string == sample[0]) <= len(sample):
        numeric = f"{_NUMBER}|{_DECIMAL_COMMA}|{_GROUPED}|{SPREADSHEET_ROUNDED}"
        numbers = [time for time in sample if re.fullmatch(numeric, time)]
        compact = sum(bool(re.fullmatch(_COMPACT, time)) for time in numbers)
        if 2 * len(numbers) < len(sample) or compact > 0.9 * len(numbers):
            return TimeFormat(False)
        return TimeFormat(True, second=_second(numbers))
    if given := source.reading.options.dates:
        return TimeFormat(False, given, short_years=True)
    problem = "has a two-digit year, so its order is not certain"
    if len(year_last[0][3]) == 4:
        problem = "may be day first or month first, and no row settles it"
        if order := _settled_order(source):
            logger.info(f"Dates are read {order.replace('-', ' ')}, the only order that fits")
            return TimeFormat(False, order)
    raise SeqrecError(
        f"{source.name}: the date {year_last[0].string[:80]!r} {problem}; "
        "give --dates day-first or --dates month-first"
    )


def _second(numbers: list[str]) -> int | None:
    """One second in the unit that makes most of them dates from 1990 to 2100, if nearly all are such."""
    moments = (
        parse_numbers(pa.array(numbers, pa.string()))["moment"].drop_null().to_pylist() if numbers else []
    )
    units = [10**digits for digits in (0, 3, 6, 9)]
    recent = Counter(unit for moment in moments for unit in units if 6.3e8 * unit <= moment < 4.1e9 * unit)
    return recent.most_common(1)[0][0] if recent.total() >= max(0.8 * len(moments) - 1, 1) else None


def _settled_order(source: Source) -> str | None:
    """The order of the first date that exists in one order only."""
    for rows in source.tables():
        texts = pc.utf8_trim_whitespace(rows["time"].fill_null("")).unique()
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
