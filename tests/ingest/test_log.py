import gzip
import subprocess
import sys
from datetime import UTC, date, datetime, timedelta, timezone
from uuid import UUID

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec.errors import SeqrecError
from seqrec.ingest import log as log_module
from seqrec.ingest.columns import Reading
from seqrec.ingest.log import read_sequences
from seqrec.ingest.options import LogOptions

CLEAN = "user,item,time\n007,Café,30\n7,b,20\n007,NA,10\n7.0,b,5\nNA,007,1\n"
HISTORIES = {"007": ["NA", "Café"], "7": ["b"], "7.0": ["b"], "NA": ["007"]}


def histories(log, **options):
    rows = [row for table in read_sequences(log, Reading(LogOptions(**options))) for row in table.to_pylist()]
    assert len({row["user_id"] for row in rows}) == len(rows)
    return {row["user_id"]: row["item_ids"] for row in rows}


def column(log, name, **options):
    """One user's values, in order of item."""
    ((user,),) = (table.to_pylist() for table in read_sequences(log, Reading(LogOptions(**options))))
    return [value for _, value in sorted(zip(user["item_ids"], user[name], strict=True))]


def timed(times):
    return pa.table({"user": ["u"] * len(times), "item": list(range(len(times))), "time": times})


@pytest.fixture
def write(tmp_path):
    def write(content, name="log.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


SAVED = {
    "clean.csv": CLEAN,
    "bom.csv": "\ufeff" + CLEAN,
    "crlf.csv": CLEAN.replace("\n", "\r\n"),
    "mixed-newlines.csv": CLEAN.replace("\n", "\r\n", 2),
    "no-final-newline.csv": CLEAN.rstrip(),
    "semicolons.csv": CLEAN.replace(",", ";"),
    "tabs.tsv": CLEAN.replace(",", "\t"),
    "spaces.txt": CLEAN.replace(",", " \t ").replace("\n", " \n "),
    "padded.csv": CLEAN.replace(",", " , "),
    "blank-lines.csv": "\n" + CLEAN.replace("\n", "\n\n  \n,,\n"),
    "title.csv": "Customer product report,,\n\n" + CLEAN,
    "names.csv": CLEAN.replace("user,item,time", "Customer ID,productId,CREATED_AT"),
    "utf16le.csv": ("\ufeff" + CLEAN).encode("utf-16-le"),
    "utf16be.csv": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "log.csv.gz": gzip.compress(CLEAN.encode(), mtime=0),
}


@pytest.mark.parametrize("name", SAVED)
def test_files_as_people_save_them(write, name):
    assert histories(write(SAVED[name], name)) == HISTORIES


def test_quoted_values(write):
    log = write('user,item,note\nu,"a, ""b""","two\nlines"\nu,5" nail,\n')
    assert histories(log) == {"u": ['a, "b"', '5" nail']}


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("1 9\n1 2\n2 9\n", {}, {"1": ["9", "2"], "2": ["9"]}),
        ("u1\ti9\nu1  i2\n", {}, {"u1": ["i9", "i2"]}),
        ("ann tea\nann jam\n", {}, {"ann": ["tea", "jam"]}),
        ("guest 5\n1 2\n", {}, {"guest": ["5"], "1": ["2"]}),
        ("user item\n1 2\n", {}, {"1": ["2"]}),
        ("item user\n1 2\n", {}, {"2": ["1"]}),
        ("9,a,u\n3,b,u\n", {"user": "3", "item": "2", "time": "1"}, {"u": ["b", "a"]}),
        ("user,item\na,b\n", {"user": "2", "item": "1"}, {"b": ["a"]}),
        ("who,what\na,b\n", {"user": "Who", "item": "what"}, {"a": ["b"]}),
        ("session,user,item\ns,u,i\n", {"user": "session"}, {"s": ["i"]}),
    ],
)
def test_headers_and_events_are_told_apart(write, content, options, expected):
    assert histories(write(content), **options) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "is empty"),
        ("user,item\n\n", {}, "has no events"),
        ("user,price\nu,3\n", {}, "no item column.*'user', 'price'.*--item"),
        ("who what\n1 2\n3 4\n", {}, "no user column.*'who', 'what'.*--user"),
        ("who what\nann tea\n", {}, "If it is a header.*--user 1 --item 2"),
        ("who,what\n1,2\n", {"user": "1", "item": "2"}, "may be a header or an event"),
        ("1,2,5\n1,3,4\n", {}, "--user 1 --item 2"),
        ("session_id,user_id,item\n1,2,3\n", {}, "'session_id', 'user_id'.*--user"),
        ("user,item\n1,2\n", {"time": "when"}, "no column 'when'.*'user', 'item'"),
        ("user,item\n1,2\n", {"user": "item", "item": "item"}, "two roles"),
        ('[\n{"user": 1, "item": 2},\n{"user": 1,\n', {}, "line 3: no JSON object"),
        ("user,item\n1,2\n\n3\n", {}, "log.csv, line 4: expected 2 columns but found 1"),
        ("1 2\n1 2 3\n", {}, "line 2: expected 2 columns but found 3"),
        ('user,item,note\n1,2,"open\n3,4,x\n', {}, "line 2: a quoted value is not closed"),
        ('user,item,note\n1,2,"a\nb"\n\n3, ,c\n', {}, "line 5: the item id is empty"),
        ("user,item\n1,2\n\ufeffuser,item\n3,4\n", {}, "line 3: the header is repeated"),
        ("user,item\n1," + "x" * 1001, {}, "line 2: the item id is over 1,000"),
        ("user,item\n1," + "x" * 3_000_000, {}, "line of over 1,000,000 characters"),
        ("user,item,time\n1,2,3\n1,2,soon\n", {}, "line 3: the time 'soon' is not a number"),
        ("user,item,time\n1,2,3\n1,2,\n", {}, "line 3: the time is empty"),
        ("user,item,rating\n1,2,good\n", {}, "line 2: the rating 'good' is not a number"),
        ("user,item\n1,2\n1,Café\n".encode("cp1252"), {}, "line 3: not UTF-8"),
        ("user,item\n" + "NA,1\n" * 12 + "1,2\n2,2\n", {}, "'NA' has 86% of the events.*--user"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_files_get_the_cause(write, content, options, message):
    with pytest.raises(SeqrecError, match=message):
        histories(write(content), **options)


@pytest.mark.parametrize("name", ["log.parquet", "log.csv.gz"])
def test_damaged_files(write, name):
    with pytest.raises(SeqrecError, match=f"cannot read .*{name}"):
        histories(write(SAVED["log.csv.gz"][:30], name))


def test_names_and_paths_are_only_text(write):
    write("user,item\nother,file\n", "it's 1.csv")
    log = write('"a""; DROP --",x*\nu,i\n', "it's [1]*.csv")
    assert histories(log, user='a"; DROP --', item="x*") == {"u": ["i"]}


NOON = 1_706_702_400_000_000  # 2024-01-31 12:00 UTC
HOUR = 3_600_000_000


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        (["1706702400"], [NOON]),
        (["1706702400001"], [NOON + 1000]),
        ([NOON + 1], [NOON + 1]),
        ([NOON * 1000 + 1999], [NOON + 1]),
        (["1706702400", "1706702400.25"], [NOON, NOON + 250_000]),
        ([1706702400.5, 1.7e9], [NOON + 500_000, 1_700_000_000_000_000]),
        (["2024-01-31", "2024/01/31 12:00"], [NOON - 12 * HOUR, NOON]),
        (["2024-01-31T12:00:00Z", "2024-01-31T14:00:00+02:00", "2024-01-31 07:00:00 -0500"], [NOON] * 3),
        (["30/01/2024 12:00", "01/02/2024 12:00"], [NOON - 24 * HOUR, NOON + 24 * HOUR]),
        (["2/1/2024 12:00 PM", "1/31/2024 1:00:00 PM"], [NOON + 24 * HOUR, NOON + HOUR]),
        ([datetime(2024, 1, 31, 12, tzinfo=UTC).astimezone(timezone(timedelta(hours=2)))], [NOON]),
        (["45322.5", "45323"], [NOON, NOON + 12 * HOUR]),
        ([20240131, 20240201], [NOON - 12 * HOUR, NOON + 12 * HOUR]),
        ([20240131, 20240200], [20240131 * 10**6, 20240200 * 10**6]),
        (["2024-01-31 12:00:00,5", "2024-01-31 13:00:00.5000000 +01:00"], [NOON + 500_000] * 2),
        (
            ["2024-01-31 12:00:00.000 Z", "31/Jan/2024:13:00:00 +0100", "Wed, 31 Jan 2024 12:00:00 GMT"],
            [NOON] * 3,
        ),
        (["20240131T120000Z", "2024/01/31 12:00\N{NARROW NO-BREAK SPACE}PM", "2024.01.31 12:00"], [NOON] * 3),
        (["31-Jan-24", "01-JAN-70"], [NOON - 12 * HOUR, 0]),
        ([20240131120000, 202401311300], [NOON, NOON + HOUR]),
        ([date(2024, 1, 31)], [NOON - 12 * HOUR]),
        (["31 Jan 2024 12:00:00", "Jan 31, 2024 1:00 PM"], [NOON, NOON + HOUR]),
    ],
)
def test_times_become_microseconds(times, expected):
    assert column(timed(times), "timestamps") == expected


@pytest.mark.parametrize(
    "times",
    [
        ["10", "9"],
        [NOON * 1000 + 2, NOON * 1000 + 1],
        ["1706702400.000000002", "1706702400.000000001"],
        ["2024-01-31T12:00:00.000000002+01:00", "2024-01-31T12:00:00.000000001+01:00"],
        pa.array([NOON * 1000 + 2, NOON * 1000 + 1], pa.timestamp("ns")),
    ],
)
def test_the_finest_difference_orders_events(times):
    assert histories(timed(times)) == {"u": ["1", "0"]}


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2024", "03/04/2024"], "day first or month first"),
        (["13/02/2024", "02/13/2024"], "row 2.*day-month-year"),
        (["2024-01-31", "2024-02-30"], "row 2"),
        (["2024-01-31", "24-01-31"], "row 2"),
        (["2024-01-31", "infinity"], "row 2"),
        (["2024-01-31 12:00:00 CST"], "row 1"),
        (["2024-01-31", "9999-12-31 00:00:00 +0100"], "row 2"),
        ([1.0, float("nan")], "row 2"),
        (["1", "9" * 30], "row 2"),
        (["1.7067E+12"], "rounded by a spreadsheet"),
        ([1706702400000, 1706702400], "row 2.*one unit"),
    ],
)
def test_doubtful_times_are_refused(times, message):
    with pytest.raises(SeqrecError, match=message):
        histories(timed(times))


def test_a_time_of_day_joins_its_date(write):
    log = write("user,item,Order date,Order time\nu,a,31/01/2024,12:00\nu,b,31/01/2024 00:00,1:00 PM\n")
    assert column(log, "timestamps") == [NOON, NOON + HOUR]


def test_ratings(write):
    ratings = column(write("user;item;rating\nu;a;4,5\nu;b;3\nu;c;\n"), "ratings")
    np.testing.assert_array_equal(ratings, [4.5, 3, np.nan])


def test_data_frames():
    frame = pd.DataFrame({"user": [2**63 + 1, 7], "item": pd.Categorical(["a", "007"]), "any": [1, "x"]})
    assert histories(frame) == {"9223372036854775809": ["a"], "7": ["007"]}
    with pytest.raises(SeqrecError, match="has type extension"):
        histories(frame.assign(time=pd.period_range("2024-01-01", periods=2)))
    assert histories(pa.table({"user": [UUID(int=1)], "item": [1]})) == {str(UUID(int=1)): ["1"]}
    for users in ([1.5, 2.0], [2.0**53, 1.0], np.float32([2**24, 1])):
        with pytest.raises(SeqrecError, match="floating-point"):
            histories(frame.assign(user=users))


def test_parquet_folders(tmp_path):
    folder = tmp_path / "log[1]" / "user=007"
    folder.mkdir(parents=True)
    (folder.parent / "_SUCCESS").touch()
    pq.write_table(pa.table({"item": ["c", "b"]}), folder / "part-10.parquet")
    pq.write_table(pa.table({"item": [5]}), folder / "part-2.parquet")
    assert histories(folder.parent) == {"007": ["5", "c", "b"]}

    pq.write_table(pa.table({"item": ["d", None]}), folder / "part-11.parquet")
    with pytest.raises(SeqrecError, match=r"part-11\.parquet, row 2: the item id is empty"):
        histories(folder.parent)


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
def test_row_order_survives_parallel_reading(tmp_path, monkeypatch, name):
    """The file spans several of DuckDB's read buffers and row groups, and every time is tied."""
    monkeypatch.setattr(log_module, "TABLE_EVENTS", 50_000)
    rows = np.arange(600_000)
    frame = pd.DataFrame({"user": rows % 7, "item": rows, "time": 1, "note": "x" * 50})
    (frame.to_csv if name == "log.csv" else frame.to_parquet)(tmp_path / name, index=False)
    found = histories(tmp_path / name)
    assert found == {str(user): [str(row) for row in range(user, len(rows), 7)] for user in range(7)}


def test_options_do_not_import_duckdb():
    code = "import sys, seqrec.ingest.options; assert 'duckdb' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_ids_to_drop_that_no_event_has_are_told_and_stop_nothing(write, caplog):
    log = write("user,item,event\nu1,a,buy\nu2,b,buy\nu3,b,view\n")
    found = histories(log, keep_events="buy", drop_users=[" u2", "u3", "erased"], drop_items="gone")
    assert found == {"u1": ["a"]}
    assert "--drop-users: no event has 1 of its 3 id(s): 'erased'" in caplog.text
    assert "--drop-items: no event has 1 of its 1 id(s): 'gone'" in caplog.text


@pytest.mark.parametrize("role", ["user", "item"])
@pytest.mark.parametrize(
    ("logged", "named"),
    [("007", "7"), ("17850.0", "17850"), ("Ann@x.org", "ann@x.org"), ("Cafe\u0301", "Café"), ("-5", "'-5")],
)
def test_an_id_to_drop_that_the_log_spells_otherwise_is_refused(role, logged, named):
    log = pa.table({"user": ["u", logged], "item": ["a", logged]})
    with pytest.raises(SeqrecError, match=f"--drop-{role}s names .*{named}.* spells it '{logged}'"):
        histories(log, **{f"drop_{role}s": [named]})


def test_spellings_are_other_ids_in_a_log_that_tells_them_apart(write, caplog):
    assert histories(write(CLEAN), drop_users="07") == HISTORIES
    assert "no event has 1 of its 1 id(s): '07'" in caplog.text


def test_a_models_remembered_ids_to_drop_may_be_absent(write, caplog):
    reading = Reading(LogOptions(), inherited={"drop_users": ["7"]})
    (users,) = read_sequences(write("user,item\n007,a\n"), reading)
    assert users["user_id"].to_pylist() == ["007"] and "--drop-users" not in caplog.text
