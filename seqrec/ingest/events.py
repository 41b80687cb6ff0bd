"""From rows of text to events: each row is dropped by a filter, found at fault, or parsed."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError
from seqrec.ingest.columns import CARRIED, ID_ROLES, NULL_LIKE, SPACES
from seqrec.ingest.ids import Floats, NotAllFloats, whole
from seqrec.ingest.readers.rows import MAX_ID_LENGTH
from seqrec.ingest.readers.source import Source
from seqrec.ingest.times import SPREADSHEET_ROUNDED, Magnitudes, TimeFormat, parse_numbers
from seqrec.ingest.workspace import select

BAD_ROWS = pa.schema({"file": pa.string(), "line": pa.int64(), "cause": pa.string(), "row": pa.string()})
PARTS = (("train", "training"), ("validation", "valid", "val", "dev"), ("test", "testing"))
"""The values of `--split-column`."""

_ROUNDED_ID = r"^\d([.,]\d+)?(E\+(0[5-9]|[1-9]\d)|e\+(1[6-9]|[2-9]\d))$"
_ROUNDED = "was rounded by a spreadsheet; export the column as text, with all its digits"
# A comma before one or two digits is a decimal comma; it cannot separate thousands.
_NUMBER = r"""CASE WHEN isfinite(try_cast(text AS FLOAT)) THEN try_cast(text AS FLOAT)
    WHEN regexp_full_match(text, '-?\d+,\d\d?') THEN try_cast(replace(text, ',', '.') AS FLOAT)
    WHEN text = '' OR list_contains($1, lower(text)) THEN 'NaN'::FLOAT END"""
# Only one user's orders are told apart, so a hash stands for the id.
_ORDER = "SELECT CASE WHEN list_contains($1, lower(id)) THEN -1 ELSE hash(id) >> 1 END::BIGINT FROM input"
# Accounts also write a return as (2) or 2-. Any other quantity that cannot be read is only unknown.
_QUANTITY = rf"""coalesce({_NUMBER},
    CASE WHEN regexp_matches(text, '^[-\x{{2212}}(].*[1-9]|[1-9].*-$') THEN -1 ELSE 'NaN'::FLOAT END)"""


@dataclass
class Tally:
    """What a stretch of the log held besides its events."""

    rows: int = 0
    dropped: Counter[str] = field(default_factory=Counter)
    """By the name of the option, or of the reason."""
    event_types: Counter[str] = field(default_factory=Counter)
    named: set[tuple[str, str]] = field(default_factory=set)
    """The role and id of each one that an option drops and a row has."""
    missing: Counter[str] = field(default_factory=Counter)
    """The events without a value, by role."""
    floats: Counter[str] = field(default_factory=Counter)
    """The ids written as 17850.0, by role."""
    steps: Counter[tuple[str, str]] = field(default_factory=Counter)
    """How often time goes "up" and "down" from one row to the next: in "all", and within a "user"."""
    magnitudes: Magnitudes = field(default_factory=Magnitudes)

    def add(self, other: "Tally") -> None:
        self.rows += other.rows
        self.dropped += other.dropped
        self.event_types = Counter(dict((self.event_types + other.event_types).most_common(1000)))
        self.named |= other.named
        self.missing += other.missing
        self.floats += other.floats
        self.steps += other.steps
        self.magnitudes += other.magnitudes

    def runs_newest_first(self, expected: bool) -> bool:
        """Unless that is `expected`, a few rows are too few to tell."""
        (up, down), (any_up, any_down) = (
            [self.steps[of, way] for way in ("up", "down")] for of in ("user", "all")
        )
        least = 1 if expected else 5
        return down >= max(least, 50 * up) or any_down >= max(least, 50 * any_up, 1000 * up)


class Check:
    """One chunk of a source, checked when this is made. A row meets the first fate that applies to it."""

    def __init__(self, rows: pa.Table, source: Source, time: TimeFormat | None, floats: Floats) -> None:
        self.floats = floats
        self.rows, self.source, self.tally = rows, source, Tally(len(rows))
        self.texts = {role: _trimmed(rows[role]) for role in source.columns}
        for role in ID_ROLES:
            self._mend_floats(role)
        self.values = {f"{role}_id": self.texts[role] for role in ID_ROLES}
        self.kept = np.ones(len(rows), bool)
        self.faults: list[tuple[np.ndarray, Callable[[int], str]]] = []

        self._fault(rows["fault"].is_valid(), lambda row: rows["fault"][row].as_py())
        if not (user := source.columns["user"]).isdecimal():
            repeated = pc.and_(
                pc.equal(self.texts["user"], user), pc.equal(self.texts["item"], source.columns["item"])
            )
            self._fault(repeated, lambda _: "the header is repeated here")
        self._filter()
        for role in ID_ROLES:
            self._check_ids(role)
        if time:
            self._parse_times(time)
        self._parse_others()
        if time:
            moments = self.values["moment"].fill_null(0).to_numpy()
            self._count_steps(moments)
            if time.numeric:
                self.tally.magnitudes = Magnitudes.of(moments, self.kept, partial(source.place, rows))

    def events(self) -> pa.Table:
        """`user_id` and `item_id`, any other roles, and the keys of times.py for a time or tiebreak."""
        table = pa.table(self.values)
        return table if self.kept.all() else table.filter(self.kept)

    def raise_first_fault(self, advice: str) -> None:
        if self.faults:
            rows, cause = min(self.faults, key=lambda fault: fault[0][0])
            raise SeqrecError(f"{self.source.place(self.rows, rows[0])}: {cause(rows[0])}. {advice}")

    def bad_rows(self) -> pa.Table:
        causes = dict(sorted((row, cause(row)) for rows, cause in self.faults for row in rows.tolist()))
        rows = self.rows.take(pa.array(causes, pa.int64())).combine_chunks()
        values = (rows[role].fill_null("") for role in self.source.columns)
        text = pc.coalesce(pc.utf8_rtrim(rows["text"], "\n"), pc.binary_join_element_wise(*values, ","))
        files = [self.source.file_name(file) for file in rows["file"].to_pylist()]
        return pa.table([files, rows["line"], list(causes.values()), text], schema=BAD_ROWS)

    def _leave(self, condition: pa.Array) -> np.ndarray:
        """Stop keeping the rows that meet the condition, and return them."""
        rows = np.flatnonzero(np.asarray(condition) & self.kept)
        self.kept[rows] = False
        return rows

    def _fault(self, condition: pa.Array, cause: Callable[[int], str]) -> None:
        if len(rows := self._leave(condition)):
            self.faults.append((rows, cause))
            self.tally.dropped["bad_rows"] += len(rows)

    def _bad_value(self, role: str, condition: pa.Array, problem: str, name: str = "") -> None:
        def cause(row: int) -> str:
            value = self.texts[role][row].as_py()
            return f"the {name or role} " + (f"{value[:80]!r} {problem}" if value else "is empty")

        self._fault(condition, cause)

    def _drop(self, option: str, condition: pa.Array) -> None:
        self.tally.dropped[option] += len(self._leave(condition))

    def _mend_floats(self, role: str) -> None:
        ids, wish = self.texts[role], self.floats[role]
        if wish == "keep" and not (_bytes(ids) == ord(".")).any():
            return
        mended, marks = whole(ids)
        self.tally.floats[role] = marks.true_count
        others = pc.and_not(self.rows["fault"].is_null(), marks)
        if wish == "so far" and {*mended.filter(others).unique().to_pylist()} - {
            "",
            self.source.columns[role],
        }:
            raise NotAllFloats(role)
        self.texts[role] = ids if wish == "keep" else mended

    def _filter(self) -> None:
        """Before values are checked: an event that is not wanted, such as a search, may have no item."""
        options = self.source.reading.options
        if "event" in self.texts:
            types = pc.utf8_lower(self.texts["event"])
            self.tally.event_types.update(
                {c["values"]: c["counts"] for c in pc.value_counts(types).to_pylist()}
            )
            self.values["event"] = types
            if options.keep_events:
                self._drop("keep_events", pc.invert(pc.is_in(types, pc.utf8_lower(options.keep_events))))
        for role in ID_ROLES:
            if ids := self.source.reading.dropped_ids(role):
                spelled = pa.array(ids) if self.floats[role] == "keep" else whole(pa.array(ids))[0]
                named = pc.is_in(self.texts[role], spelled)
                found = pa.array(ids).filter(pc.is_in(spelled, self.texts[role].filter(named)))
                self.tally.named |= {(role, id_) for id_ in found.to_pylist()}
                self._drop(f"drop_{role}s", named)
        if self.source.reading.ids_only:  # Each row is a question, and gets an answer.
            return
        # Searches, page views and postage are logged too. In a plain log, a row without an item is a fault.
        shop = not self.texts.keys().isdisjoint(["event", "basket", "quantity"])
        no_item = pc.is_in(self.texts["item"], pa.array(["", "(not set)"]))
        self._drop("no_item", pc.and_(no_item, pc.or_(self.rows["listed"].combine_chunks(), shop)))
        self._drop("guests", pc.equal(self.texts["user"], ""))
        if "quantity" in self.texts:
            self.values["quantity"] = _numbers(self.texts["quantity"], _QUANTITY)
            self._drop("returns", pc.less(self.values["quantity"], 0))

    def _check_ids(self, role: str) -> None:
        ids, name = self.texts[role], f"{role} id"
        sizes, joined = pc.binary_length(ids), _bytes(ids).tobytes()
        self._bad_value(role, pc.equal(sizes, 0), "", name)
        # The slower tests run only where they can find something.
        if pc.max(sizes).as_py() > MAX_ID_LENGTH:
            too_long = pc.greater(pc.utf8_length(ids), MAX_ID_LENGTH)
            self._fault(too_long, lambda _: f"the {name} is over {MAX_ID_LENGTH:,} characters long")
        if b"\n" in joined:
            self._bad_value(role, pc.match_substring(ids, "\n"), "has a line break", name)
        if b"+" in joined:
            self._bad_value(role, pc.match_substring_regex(ids, _ROUNDED_ID), _ROUNDED, name)

    def _parse_times(self, time: TimeFormat) -> None:
        texts = self.texts["time"]
        self.values |= time.parse(texts)
        if "fraction" in self.values:
            self._bad_value("time", pc.match_substring_regex(texts, SPREADSHEET_ROUNDED), _ROUNDED)
        unread = np.asarray(self.values["moment"].is_null()) & self.kept
        if time.dates and unread.any():
            # Setting these aside would keep their ambiguous neighbours, with day and month swapped.
            for row in np.flatnonzero(unread)[time.swapped.parse(texts.filter(unread))["moment"].is_valid()][
                :1
            ]:
                raise SeqrecError(
                    f"{self.source.place(self.rows, row)}: {texts[row].as_py()!r} is not {time.expected}: "
                    "its day and month are the other way round; write all dates alike, and check any --dates"
                )
        self._bad_value("time", unread, f"is not {time.expected}")
        if time.second:
            seconds = self.values["moment"].fill_null(0).to_numpy() // time.second
            problem = "is not a date from 1973 to 2261 in the unit of the others; use one unit"
            self._bad_value("time", (seconds < 10**8) | (seconds > 92 * 10**8), problem)
        if "tiebreak" in self.texts:
            self.values |= {
                f"tie_{name}": part for name, part in parse_numbers(self.texts["tiebreak"]).items()
            }
            self._bad_value("tiebreak", self.values["tie_moment"].is_null(), "is not a number")

    def _parse_others(self) -> None:
        carried = [column.role for column in CARRIED.values() if column.role in self.texts]
        for role in carried:
            self.values[role] = _numbers(self.texts[role])
            self._bad_value(role, self.values[role].is_null(), "is not a number")
        if (least := self.source.reading.options.min_rating) is not None:
            self._drop("min_rating", ~(np.asarray(self.values["rating"]) >= np.float32(least)))
        if "basket" in self.texts:
            self.values["basket"] = select(
                {"id": self.texts["basket"]}, _ORDER, ["", "(not set)", *NULL_LIKE]
            )[0]
        if "split_column" in self.texts:
            names, parts = zip(*((name, n) for n, some in enumerate(PARTS) for name in some), strict=True)
            found = pc.index_in(pc.ascii_lower(self.texts["split_column"]), pa.array(names))
            self.values["part"] = pa.array(parts, pa.int8()).take(found)
            self._bad_value("split_column", found.is_null(), "is not train, validation or test", "part")
        for role in self.values.keys() & {*carried, "quantity"}:
            self.tally.missing[role] = int(
                (np.asarray(self.values[role].is_null(nan_is_null=True)) & self.kept).sum()
            )

    def _count_steps(self, moments: np.ndarray) -> None:
        moments, users = moments[self.kept], self.texts["user"].filter(self.kept)
        same = np.asarray(pc.equal(users[1:], users[:-1]))
        for way, steps in {"up": moments[1:] > moments[:-1], "down": moments[1:] < moments[:-1]}.items():
            self.tally.steps.update(
                {("all", way): int(steps.sum()), ("user", way): int((steps & same).sum())}
            )


def _numbers(texts: pa.Array, number: str = _NUMBER) -> pa.Array:
    """NaN where there is none, and null where it cannot be read."""
    distinct = texts.dictionary_encode()
    parsed = (
        select({"text": distinct.dictionary}, f"SELECT {number} FROM input", NULL_LIKE)
        .column(0)
        .combine_chunks()
    )
    return parsed.take(distinct.indices)


def _trimmed(column: pa.ChunkedArray) -> pa.Array:
    """Without the spaces round values, and with missing ones empty."""
    texts = column.fill_null("").combine_chunks()
    # As signed bytes, all that is not ASCII is below the space too.
    return texts if _bytes(texts).min(initial=127) > ord(" ") else pc.utf8_trim(texts, SPACES)


def _bytes(texts: pa.Array) -> np.ndarray:
    return np.frombuffer(texts.buffers()[2] or b"", np.int8)
