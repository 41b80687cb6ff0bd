"""Reading, refusing and migrating manifests."""

import json

import pytest

from seqrec import SeqrecError
from seqrec.storage import Manifest, Record, manifests


class Size(Record):
    rows: int


class Table(Manifest):
    kind = "table"
    migrations = {1: lambda old: {"size": {"rows": old["rows"]}}}  # noqa: RUF012

    size: Size


WHOLE = {"format_version": 1, "kind": "table", "size": {"rows": 3}}


def read(folder, content):
    (folder / "manifest.json").write_text(content if isinstance(content, str) else json.dumps(content))
    return Table.read(folder)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"kind": "ta', r"manifest\.json is damaged \(Unterminated string"),
        ([WHOLE], "holds something else, not a table"),
        (WHOLE | {"kind": "run"}, "holds a run, not a table"),
        (WHOLE | {"format_version": None}, r"is damaged \(it has no format version\)"),
        (WHOLE | {"format_version": 2, "size": 3}, "has format version 2, .* upgrade seqrec"),
        (WHOLE | {"size": {}}, r"is damaged \(size.rows: Field required\); restore it"),
        (WHOLE | {"size": {"rows": "many"}}, r"is damaged \(size.rows: .* valid integer"),
    ],
)
def test_a_damaged_or_newer_manifest_is_refused_with_the_cause(content, message, tmp_path):
    with pytest.raises(SeqrecError, match=message):
        read(tmp_path, content)


def test_keys_that_a_later_seqrec_added_are_written_again(tmp_path):
    content = WHOLE | {"size": {"rows": 3, "columns": 2}, "owner": "shop"}
    read(tmp_path, content).write(tmp_path)
    assert json.loads((tmp_path / "manifest.json").read_text()) == content


def test_a_manifest_takes_the_migrations_from_its_own_version_on(tmp_path, monkeypatch):
    monkeypatch.setattr(manifests, "FORMAT_VERSION", 3)
    assert read(tmp_path, {"format_version": 1, "kind": "table", "rows": 3}).size.rows == 3
    assert read(tmp_path, WHOLE | {"format_version": 2}).size.rows == 3
