"""The rules by which a log was read. They are stored, so that a later log is read in the same way."""

from collections.abc import Mapping
from typing import Any

from seqrec.ingest.columns import NO_COLUMN, Reading
from seqrec.ingest.options import ColumnOptions

ROW_RULES = {
    "keep_events": "event",
    "target_events": "event",
    "min_rating": "rating",
    "drop_users": "user",
    "drop_items": "item",
}
"""Each with the column that it reads."""
HISTORY_FILTERS = ("drop_duplicates", "drop_repeats")
DATASET_FILTERS = (*HISTORY_FILTERS, "min_user_events", "min_item_events")


def following(columns: Mapping[str, str], rules: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a `Reading` that continues a log of these stored columns and rules."""
    first_release = {} if "ties" in rules else {"ties": "ordered", "literal": True}
    familiar = {role: name for role, name in columns.items() if role != "split_column"}
    return {"familiar": familiar, "inherited": {**rules, **first_release}}


def taken_over(reading: Reading, options: tuple[str, ...]) -> Reading:
    """With the inherited values of those options, and the columns left unread, where the user gave none."""
    unsaid = type(reading.options).model_fields.keys() - reading.options.given().keys()
    wanted = unsaid & {*options, *ColumnOptions.model_fields} & reading.inherited.keys()
    return reading.changed(**{option: reading.inherited[option] for option in wanted})


def rules_of(reading: Reading, found: Mapping[str, Any]) -> dict[str, Any]:
    """For a manifest. `found` has what the log's values settled."""
    lasting = reading.options.model_dump(include={*ROW_RULES, *DATASET_FILTERS}, exclude_defaults=True)
    unread = {
        role: NO_COLUMN for role in ColumnOptions.model_fields if getattr(reading.options, role) == NO_COLUMN
    }
    settled = {**found, "literal": reading.literal}
    return lasting | unread | {rule: value for rule, value in settled.items() if value}
