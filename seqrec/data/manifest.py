"""What a dataset's manifest.json says."""

from typing import Any

from pydantic import Field

from seqrec.data.facts import RatingScale
from seqrec.storage import Manifest, Record


class SplitCounts(Record):
    name: str
    validation_from: int | None = None
    test_from: int | None = None
    """In microseconds. Only a split by time has these two."""
    train_events: int
    validation_events: int
    test_events: int
    test_targets: int | None = None
    """The test events of the types to predict."""
    first_test_events: int = 0
    """Those of them that have no history."""
    validation_targets: int | None = None
    first_validation_events: int = 0
    evaluated_users: int
    returning_users: int = 0
    """Those of them with a test target that has a history."""
    short_users: int
    """Those with too few events to split, who are trained on but not evaluated."""
    new_users: int
    training_targets: int
    """The training targets that have a history."""
    trained_items: int
    new_items: int

    @property
    def firsts_apart(self) -> bool:
        """Whether the test part has targets both with and without a history."""
        return 0 < self.first_test_events < (self.test_targets or 0)

    @property
    def validates(self) -> bool:
        """Whether the validation part has anything to score."""
        return self.validation_targets != self.first_validation_events * self.firsts_apart

    def events(self, part: str) -> int:
        """Of "validation" or "test"."""
        return self.test_events if part == "test" else self.validation_events


class DatasetManifest(Manifest):
    kind = "dataset"

    users: int
    items: int
    events: int
    baskets: int = 0
    """0 where every event stands alone."""
    columns: dict[str, str]
    """The log's name for each role that it has, such as "time"."""
    filters: dict[str, Any] = Field(default_factory=dict)
    """The rules that the log was read by, and that a later one follows. See seqrec/ingest/rules.py."""
    event_types: list[str] = Field(default_factory=list)
    """In lower case, by their number in the shards."""
    text_ids: list[str] = Field(default_factory=list)
    """Of "user" and "item", those that a table held as text."""
    item_columns: list[str] = Field(default_factory=list)
    attribute_names: list[str] = Field(default_factory=list, exclude_if=lambda names: not names)
    """The columns of `--items` that were read as attributes, even if they were empty."""
    untouched_items: int = 0
    """Those that have text or a vector, but no event."""
    last_times: dict[str, int] = Field(default_factory=dict)
    """Of the last event of "training" and of "all", in microseconds."""
    dropped: dict[str, int]
    """Events, by reason."""
    guessed: dict[str, int] = Field(default_factory=dict)
    """What was told by the log's values, with the number of events or items that it concerns."""
    split: SplitCounts
    audit: dict[str, Any]
    """Figures for people to read. Nothing is decided by them."""
    recipe: str | None = None
    """A checksum of the input files and the options."""
    ratings: dict[str, RatingScale]
    """For each part that has any, and for "all"."""
    shards: list[str]
    hash: str
    """Of the content, however it is divided into shards."""
