"""Ids that are not what they seem: 17850.0, placeholders such as NA, and ids to drop in another spelling."""

import logging
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.errors import SeqrecError, listed
from seqrec.ingest.columns import ID_ROLES, NULL_LIKE
from seqrec.ingest.partitions import Partitions
from seqrec.ingest.readers.source import Source
from seqrec.ingest.sequences import Sequences

_NIL_UUID = "00000000-0000-0000-0000-000000000000"
_ITEMS = [*NULL_LIKE, "(not set)", _NIL_UUID]
_USERS = [*_ITEMS, "anonymous", "guest", "-1", "-1.0"]
_ZEROS = ["0", "0.0"]
MAX_DIGITS = 15
"""Of an id such as 17850.0, which pandas writes in a column that has blanks. More may be rounded."""
Floats = Mapping[str, str]
"""For "user" and "item": a value of `--float-ids`, or "so far" while the whole column may be written so."""

logger = logging.getLogger("seqrec")


class NotAllFloats(Exception):
    """With the role whose column only began so."""


def with_floats[Result](source: Source, read: Callable[[Floats], Result]) -> Result:
    """Read the log. That starts again if a column begins with such ids, and goes on with others."""
    wish, earlier = source.reading.options.float_ids, source.reading.inherited.get("float_ids", {})
    floats = {role: wish or earlier.get(role) or _at_first(source, role) for role in ID_ROLES}
    while True:
        try:
            return read(floats)
        except NotAllFloats as error:
            floats = floats | {error.args[0]: "keep"}


def whole(ids: pa.Array) -> tuple[pa.Array, pa.Array]:
    """The ids without their `.0`, and with NaN empty; and marks on those that had one."""
    stems = pc.utf8_replace_slice(ids, -2, 2**31, "")
    short = pc.less_equal(pc.binary_length(stems), MAX_DIGITS)
    marks = pc.and_(pc.and_(pc.ends_with(ids, ".0"), short), pc.ascii_is_decimal(pc.ascii_ltrim(stems, "-")))
    return pc.if_else(marks, stems, pc.if_else(pc.is_in(ids, pa.array(["nan", "NaN"])), "", ids)), marks


def _at_first(source: Source, role: str) -> str:
    for ids in () if source.reading.literal else source.column(role):
        mended, marks = whole(ids)
        if len(marks := marks.filter(pc.not_equal(mended, ""))):
            return "so far" if marks[0].as_py() else "keep"
    return "keep"


def loosely(ids: pa.Array) -> pa.Array:
    """Without what exports and spreadsheets change: case, Unicode form, quotes, leading zeros and a `.0`."""
    plain = pc.utf8_trim(pc.utf8_lower(pc.utf8_normalize(ids, "NFC")), "'\"")
    return pc.replace_substring_regex(plain, r"^0*(.+?)(\.0+)?$", r"\1")


def check_dropped_ids(
    partitions: Partitions, item_ids: pa.Array, source: Source, found: set[tuple[str, str]]
) -> None:
    """Tell of ids to drop that no row has, and refuse one that the log only spells in another way.

    The others are no fault: a standing list of erased users outlasts their events.
    """
    for role in ID_ROLES:
        named = dict.fromkeys(filter(None, source.reading.dropped_ids(role)))
        inherited = set(source.reading.inherited.get(f"drop_{role}s", []))
        if not (absent := [name for name in named if (role, name) not in found and name not in inherited]):
            continue
        ids = item_ids if role == "item" else pa.chunked_array(partitions.map(lambda part: part.user_ids))
        plain = loosely(ids)
        twins = pc.index_in(plain, loosely(pa.array(absent)))
        # Where the log itself has ids that differ only so, such a difference makes another id.
        if (row := pc.index(twins.is_valid(), True).as_py()) >= 0 and len(plain.unique()) == len(ids):
            raise SeqrecError(
                f"--drop-{role}s names {absent[twins[row].as_py()]!r}, but {source.name} spells it "
                f"{ids[row].as_py()!r}; give it as the log has it, or leave it out if that is another {role}"
            )
        logger.warning(
            f"--drop-{role}s: no event has {len(absent):,} of its {len(named):,} id(s): {listed(absent, 5)}. "
            f"The log's {role} ids look like {ids[max(row, 0)].as_py()!r}"
        )


def check_placeholders(partitions: Partitions, item_ids: pa.Array, source: Source) -> None:
    """Refuse an id that looks like a null and is too frequent to be one person's, or one item's."""
    suspects = _like_null(item_ids, _ITEMS)

    def count(part: Sequences) -> tuple[int, int, int, dict[str, int], list[int]]:
        doubted = _like_null(part.user_ids, _USERS + _ZEROS)
        found = {part.user_ids[n].as_py(): int(part.lengths[n]) for n in doubted}
        longest = np.delete(part.lengths, doubted).max(initial=0)
        return len(part), len(part.user_ids), longest, found, [(part.items == n).sum() for n in suspects]

    sizes, users, longest, of_users, of_items = zip(*partitions.map(count), strict=True)
    total = sum(sizes)
    for user, events in (entry for found in of_users for entry in found.items()):
        if user not in _ZEROS:
            outsized = events * (sum(users) - 1) > 10 * (total - events)
            _judge("user", user, events, total, outsized, source)
        # Usually 0 is only the first user's number, and that user may well be the busiest.
        elif events > max(0.05 * total, 5 * max(longest), 100) and sum(users) > 1:
            _judge("user", user, events, total, True, source)
    for item, events in zip(item_ids.take(suspects).to_pylist(), np.sum(of_items, axis=0), strict=True):
        outsized = events > 0.05 * total and events * (len(item_ids) - 1) > 20 * (total - events)
        _judge("item", item, events, total, outsized, source)


def _like_null(ids: pa.Array, names: list[str]) -> np.ndarray:
    return np.flatnonzero(pc.is_in(pc.ascii_lower(ids), pa.array(names)))


def _judge(role: str, name: str, events: int, total: int, outsized: bool, source: Source) -> None:
    if events >= 10 and (outsized or 2 * events > total):
        fix = f", or give {source.reading.option('user')} another column, such as a session id"
        raise SeqrecError(
            f"the {role} {name!r} has {events / total:.0%} of the events ({events:,}) in {source.name} "
            f"and seems to stand for unknown {'people' if role == 'user' else 'items'}. Drop those rows "
            f"with --drop-{role}s={name!r}{fix if role == 'user' else ''}"
        )
    logger.info(f"The id {name!r} ({events:,} events) is kept as one {role}")
