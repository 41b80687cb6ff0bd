"""Every format gives the events that a plain reading of it gives."""

import csv
import gzip
import io
import json
import subprocess
import sys
import zipfile
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

import seqrec
from seqrec import SeqrecError
from seqrec.ingest.columns import Reading
from seqrec.ingest.log import read_sequences
from seqrec.ingest.options import LogOptions
from seqrec.ingest.readers.delimited import Delimited
from seqrec.ingest.readers.text import Block
from tests.helpers import DATA
from tests.ingest.test_log import CLEAN, HISTORIES, column, histories

HEADER, *LINES = CLEAN.splitlines(keepends=True)
JSON = (
    '{"user": "007", "item": "Caf\\u00e9", "time": 30}\n\n'
    '{"item": "b", "user": 7, "time": "20", "more": [1]}\r\n'
    '{"user": "007", "item": "NA", "time": 10}\n{"user": 7.0, "item": "b", "time": 5.0}\n'
    '{"user": "NA", "item": "007", "time": 1}'
)
CROWD = "user,item\n" + "".join(f"{n},1\n" for n in range(1, 2001))


def zipped(**members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def written(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("log.json", JSON, {}),
        ("log.json", json.dumps([json.loads(line) for line in JSON.splitlines() if line], indent=1), {}),
        ("log.jsonl.gz", gzip.compress(JSON.encode("utf-16")), {}),
        ("log.csv.zst", pa.compress(CLEAN.encode(), "zstd", asbytes=True), {}),
        ("log.zip", zipped(log=CLEAN), {}),
        ("log.csv", CLEAN.encode("cp1252"), {"encoding": "cp1252"}),
        ("log.csv", CLEAN.encode("utf-16-le"), {"encoding": "utf-16-le"}),
        ("log.csv", "sep=;\nExported;2024-01-31\n" + CLEAN.replace(",", ";"), {}),
        ("log.csv", '"' + CLEAN.replace(",", '" , "').replace("\n", '"\n"')[:-1], {}),
        ("log.txt", "007 NA Café\n7 b\n\n7.0 b\nNA 007\n", {"layout": "histories"}),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_forms_of_the_clean_file(tmp_path, name, content, options):
    assert histories(written(tmp_path, {name: content}), **options) == HISTORIES


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        (
            'user\titem\nu\t"Heroes\nu\t"Weird" Al\nu\t12"\nu\t"a ""b"""\n',
            {},
            ['"Heroes', '"Weird" Al', '12"', 'a "b"'],
        ),
        ('user\titem\tnote\nu\t"open\t\nu\tshut"\t\nu\tc\t"two\nlines"\n', {}, ['"open', 'shut"', "c"]),
        ('{"user": {"id": "u"}, "a/b": 123456789012345678901234567890}', {"item": "a/b"}, ["1234567890" * 3]),
        ("u\t2024-02-01T00:00:00Z\tb\nu\t2024-01-01T00:00:00Z\ta\n", {"user": 1, "item": 3}, ["a", "b"]),
        ("u,2024-02-01,b\nu,2024-01-01,a\n", {"user": 1, "item": 3, "time": "none"}, ["b", "a"]),
        ("Date,Time,user,item\n2024-01-01,1:00 PM,u,b\n2024-01-01,9:30 AM,u,a\n", {}, ["a", "b"]),
        ("date,time,user,item\n2024-01-01,1706702401,u,b\n2024-01-02,1706702400,u,a\n", {}, ["a", "b"]),
        ("user,item,time,timeframe\nu,a,1,weekly\n", {}, ["a"]),
        (
            "user,item,time,n\nu,b,1,1752000000000000002\nu,a,1,1752000000000000001\n",
            {"tiebreak": "n"},
            ["a", "b"],
        ),
        (
            '{"user":"u","item":7.10,"x":"\\ud83d"}\n{"user":"u","item":7.1}\n{"user":"u","item":1e3}',
            {},
            ["7.10", "7.1", "1e3"],
        ),
        (
            '{"user":"u","item":"b","time":1706702400.000000102}\n{"user":"u","item":"a","time":1706702400.000000101}',
            {},
            ["a", "b"],
        ),
        (json.dumps([{"user": "u", "item": "a", "note": "x" * 999}] * 2500), {}, ["a"] * 2500),
        ('Report,Sales\nuser,item\nu,"a \\"b\\""\n', {}, ['a "b"']),
        ("session;item;timeframe;eventdate\nu;b;100;2016-05-09\nu;a;99;2016-05-09\n", {}, ["a", "b"]),
        ("user,item,time\nu,b,01/02/2024\nu,a,02/01/2024\n", {"dates": "day-first"}, ["a", "b"]),
        ("user,item,time\nu,a,1/2/24 9:00\nu,b,2/1/24 8:00\n", {"dates": "month-first"}, ["a", "b"]),
        ("user;item;time\nu;c;1.706.702.401\nu;b;1706702400,5\nu;a;1706702400,25\n", {}, ["a", "b", "c"]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_one_users_history(tmp_path, content, options, expected):
    assert histories(written(tmp_path, {"log": content}), **options) == {"u": expected}


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("user,item\n1,2\n1.23E+11,2\n", {}, "line 3: the user id '1.23E.11' was rounded by a spreadsheet"),
        ('{"user": 1, "item": 2}\n\n{"user": 1, "item": \n', {}, "line 3: not a JSON object"),
        ('{"user": 1, "item": 2}\n{"user": 1, "item": [3, 4]}\n', {}, "line 2: the item is a list"),
        ('{"user": 1, "item": 2}\n{"user": 3, "item": null}\n', {}, "line 2: the item id is empty"),
        ("1:\n5,3,2005-09-06\n2:\n6,3\n", {}, "line 4: expected 3 columns"),
        ("user,item,time\nu,a,31/01/24\n", {}, "two-digit year.*--dates"),
        ("user,item\n" + "".join(f"{n},null\n" for n in range(12)), {}, "--drop-items='null'"),
        ("user,item,event\nu,a,view\n", {"keep_events": "veiw"}, "no event has the type 'veiw'.*'view'"),
        ("user,item\nu,a\n", {"min_rating": 3}, "needs the rating column"),
        ("1,2 3 4\n2,5 6\n", {"layout": "histories"}, "one kind of separator"),
        ("u1,a1 a2 a3\nu2,a4 a5\n", {}, "list of items.*--layout events"),
        ("1 9 8\n2 7 7 6\n3 5\n", {"keep_events": "buy"}, "needs the event column"),
        ("user,item,time\nu,a,1706702400\nu,b,1706702401\nu,c,253402300799\n", {}, "line 4.*one unit"),
        ("user,item,time\nu,a,1706702400000\nu,b,1706702400000000\n", {}, "line 3.*one unit"),
        ("user,item,time\nu,a,31/02/2024\nu,b,01/02/2024\n", {}, "no row settles it"),
        ("user,item\n" + 'u,15","x\n' * 20_000, {}, "line 2: "),
        (CROWD + "\\N,1\n" * 30, {}, "has 1% of the events .30."),
        (CROWD + "0,1\n" * 300, {}, "the user '0' has 13%"),
        (zipped(a="", b=""), {}, "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_doubtful_files_are_refused(tmp_path, content, options, message):
    with pytest.raises(SeqrecError, match=message):
        histories(written(tmp_path, {"log": content}), **options)


def test_netflix_and_a_line_for_each_user(tmp_path):
    netflix = written(tmp_path, {"combined": "1:\n5,3,2005-09-06\n6,1,2005-01-01\n20:\n5,4,2004-01-01\n"})
    assert histories(netflix) == {"5": ["20", "1"], "6": ["1"]}
    lines = written(tmp_path, {"lines": "1 9 8\n2 7 7 6\n3 5\n"})
    assert histories(lines) == {"1": ["9", "8"], "2": ["7", "7", "6"], "3": ["5"]}


PARTS = {
    "log/day=1/part-2.csv": HEADER + "".join(LINES[:2]),
    "log/day=1/part-10.csv.gz": gzip.compress((HEADER + "".join(LINES[2:4])).encode()),
    "log/day=2/empty.csv": "",
    "log/day=2/part.csv": "time;user;item\n1;NA;007\n",
    "log/_SUCCESS": "done",
}


def test_folders_globs_and_lists(tmp_path):
    written(tmp_path, PARTS)
    for log in ("log", "log/*/*.csv*", "**/part*", "log/day=[12]"):
        assert histories(tmp_path / log) == HISTORIES
    assert histories([tmp_path / "log/day=2", tmp_path / "log"]) == HISTORIES
    assert histories(tmp_path / "log", time="day")["007"] == ["Café", "NA"]
    with pytest.raises(SeqrecError, match="no file matches"):
        histories(tmp_path / "log/*.tsv")
    with pytest.raises(SeqrecError, match=r"z\.csv has other columns"):
        histories(written(tmp_path, {"log/z.csv": "user,item\n1,2\n"}).parent)


def test_links(tmp_path):
    (link := tmp_path / "log.csv.gz").symlink_to(
        blob := written(tmp_path, {".blob": gzip.compress(CLEAN.encode())})
    )
    assert histories(link) == histories(tmp_path) == HISTORIES
    blob.unlink()
    with pytest.raises(SeqrecError, match="a link to nothing"):
        histories(tmp_path)


def test_dates_in_both_orders_are_never_set_aside(tmp_path):
    log = written(tmp_path, {"log": "user,item,time\nu,a,13/02/2024\nu,b,01/02/2024\nu,c,01/13/2024\n"})
    with pytest.raises(SeqrecError, match=r"line 4.*the other way round"):
        seqrec.prepare(log, tmp_path / "data", bad_rows=tmp_path / "bad.csv")


def test_everything_in_s3(s3, s3_server):
    for name, content in (
        PARTS | {"log/bad.csv": HEADER + "u\n", "items.csv": "item,title\nb,Bee\n"}
    ).items():
        s3_server.put(f"{s3}/{name}", content.encode() if isinstance(content, str) else content)
    with pytest.raises(SeqrecError, match=f"{s3}/log/bad.csv, line 2"):
        seqrec.prepare(f"{s3}/log/**/*.csv*", f"{s3}/data")
    dataset = seqrec.prepare(f"{s3}/log", f"{s3}/data", items=f"{s3}/items.csv", bad_rows=f"{s3}/bad.csv")
    assert (dataset.manifest.events, dataset.item_columns) == (5, ["title"])
    assert f"{s3}/log/bad.csv" in seqrec.storage.resolve(f"{s3}/bad.csv").read_bytes().decode()


CELLS = st.text('ab "\t,;:', max_size=4)


@given(
    st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=3),
    st.sampled_from([",", "\t", "::", " "]),
    st.booleans(),
)
def test_the_fast_parser_agrees_with_the_plain_one(rows, delimiter, quoted):
    quote = (lambda cell: '"' + cell.replace('"', '""') + '"') if quoted else str
    block = Block(1, "".join(delimiter.join(map(quote, ["x" + a, b])) + "\n" for a, b in rows))
    form = Delimited(delimiter, 2)
    if (columns := form.columns(block, block.array(), [0, 1])) is not None:
        fast = [[cell.as_py().strip() for cell in row] for row in zip(*columns, strict=True)]
        assert fast == [[cell.strip() for cell in record.cells] for record in form.records(block, iter([]))]
    else:
        assert not (quoted and delimiter in ",\t")


def test_quoted_lines_across_blocks_keep_their_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.readers.text.MAX_LINE", 25)
    content = "user,item,note\n" + "".join(f'u,{n},"{"line" * 3}\n\n{"x" * (n % 20)}"\n' for n in range(50))
    assert histories(written(tmp_path, {"log": content})) == {"u": [str(n) for n in range(50)]}
    with pytest.raises(SeqrecError, match="line 152: the item id is empty"):
        histories(written(tmp_path, {"log": content + "u,,\n"}))


def test_bad_rows_are_set_aside_and_counted(tmp_path):
    bad = ["=cmd,x,soon", "u,x", 'u,"open,1', "u,,1", HEADER.strip()]
    mixed = HEADER + "".join(f"{wrong}\n{right}" for wrong, right in zip(bad, LINES, strict=True))
    log = written(tmp_path, {"clean.csv": CLEAN, "log.csv": mixed})
    with pytest.raises(SeqrecError, match=r"line 2: the time 'soon'.*--bad-rows"):
        seqrec.prepare(log, tmp_path / "data")
    with pytest.raises(SeqrecError, match="a file of its own"):
        seqrec.prepare(log, tmp_path / "data", bad_rows=log)
    dataset = seqrec.prepare(log, tmp_path / "data", bad_rows=tmp_path / "bad.csv")
    assert dataset.hash == seqrec.prepare(tmp_path / "clean.csv", tmp_path / "clean").hash
    assert dataset.manifest.dropped == {"bad_rows": 5}
    rows = list(csv.DictReader((tmp_path / "bad.csv").read_text("utf-8-sig").splitlines()))
    assert [(int(row["line"]), row["row"]) for row in rows] == list(
        zip(range(2, 12, 2), ["'" + bad[0], *bad[1:]], strict=True)
    )
    assert ({row["file"] for row in rows}, rows[3]["cause"]) == ({str(log)}, "the item id is empty")
    aside = (tmp_path / "bad.csv").rename(tmp_path / "moved.csv")
    assert seqrec.prepare(log, tmp_path / "data", bad_rows=tmp_path / "bad.csv") == dataset
    assert (tmp_path / "bad.csv").read_bytes() == aside.read_bytes()


def test_a_history_has_a_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.spool.MAX_HISTORY", 1)
    with pytest.raises(SeqrecError, match="'007' has 2 events, and a history may have 1;"):
        histories(written(tmp_path, {"log": CLEAN}))


CAPPED = """
import resource, sys, seqrec.ingest.prepare
resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
for log in sys.argv[1:]:
    try:
        seqrec.prepare(log, log + ".out")
    except seqrec.SeqrecError as error:
        print(error)
"""


def test_a_huge_value_is_refused_without_being_held(tmp_path):
    megabyte = b"x" * 2**20
    members = {"line.gz": gzip.compress(megabyte), "line.zst": pa.compress(megabyte, "zstd", asbytes=True)}
    written(tmp_path, {name: member * 1024 for name, member in members.items()})
    for name, items in {
        "one.parquet": pa.array([megabyte * 70, *[b"a"] * 300_000]).cast(pa.string()),
        "shared.parquet": pa.DictionaryArray.from_arrays([0] * 5000, [megabyte.decode()]),
    }.items():
        pq.write_table(
            pa.table({"user": [1] * len(items), "item": items}),
            tmp_path / name,
            store_schema=False,
            compression="zstd",
            dictionary_pagesize_limit=2**21,
        )
    logs = sorted(tmp_path.iterdir())
    printed = subprocess.check_output([sys.executable, "-c", CAPPED, *logs], text=True).splitlines()
    assert ["over 1,000" in line for line in printed] == [True] * 4


def table_of(delimiter, user, item, header=True):
    def read(path):
        rows = [line.split(delimiter) for line in path.read_text("utf-8").splitlines()]
        return [(row[user], row[item]) for row in rows[header:]]

    return read


def json_of(user, item):
    return lambda path: [(row[user], row[item]) for row in map(json.loads, path.read_text().splitlines())]


def netflix_of(folder):
    files = [file.read_text().split() for file in folder.iterdir()]
    return [(line.split(",")[0], movie[:-1]) for movie, *lines in files for line in lines]


def lines_of(path):
    return [(user, item) for user, *items in map(str.split, path.read_text().splitlines()) for item in items]


PUBLIC = {
    "formats/amazon2014_reviews.json": (json_of("reviewerID", "asin"), {}),
    "formats/amazon2018_reviews.json": (json_of("reviewerID", "asin"), {}),
    "formats/amazon2023_reviews.jsonl": (json_of("user_id", "parent_asin"), {}),
    "formats/amazon2023_ratings.csv": (table_of(",", 0, 1), {}),
    "formats/amazon2023_ratings_history.csv": (table_of(",", 0, 1), {}),
    "formats/diginetica_train-item-views.csv": (table_of(";", 0, 2), {"user": "session_id"}),
    "formats/gowalla_totalCheckins.txt": (table_of("\t", 0, 4, False), {"user": 1, "item": 5}),
    "formats/hm_transactions_train.csv": (table_of(",", 1, 2), {}),
    "formats/lastfm1k.tsv": (table_of("\t", 0, 5, False), {"user": 1, "item": 6}),
    "formats/netflix": (netflix_of, {}),
    "formats/one_line_per_user_beauty.txt": (lines_of, {}),
    "formats/recbole_office.inter": (table_of("\t", 0, 1), {}),
    "formats/retailrocket_events.csv": (table_of(",", 1, 3), {}),
    "formats/yelp_review.json": (json_of("user_id", "business_id"), {}),
    "ratings/amazon-instant-video/ratings_5core.csv": (table_of(",", 0, 1), {}),
    "ratings/amazon-instant-video/ratings_users5.csv": (table_of(",", 0, 1, False), {"user": 1, "item": 2}),
    "ratings/amazon-office/ratings_5core.csv": (table_of(",", 0, 1), {}),
    "ratings/ml-latest-small/ratings.csv": (table_of(",", 0, 1), {}),
    "ratings/movietweetings-100k/ratings.dat": (table_of("::", 0, 1, False), {}),
}
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public sets are not here")


@needs_data
@pytest.mark.parametrize("name", PUBLIC)
def test_public_files_equal_an_independent_count(tmp_path, name):
    read, options = PUBLIC[name]
    events, dataset = read(DATA / name), seqrec.prepare(DATA / name, tmp_path / "data", **options)
    counts = [len({user for user, _ in events}), len({item for _, item in events}), len(events)]
    assert [dataset.manifest.users, dataset.manifest.items, dataset.manifest.events] == counts
    ids, users = dataset.item_ids().to_pylist(), pq.read_table(dataset.path / "sequences").to_pylist()
    assert Counter((user["user_id"], ids[item]) for user in users for item in user["items"]) == Counter(
        events
    )
    assert ("time" in dataset.manifest.columns) == ("one_line" not in name)


@needs_data
def test_diginetica_is_read_by_its_sessions(tmp_path):
    log = DATA / "formats/diginetica_train-item-views.csv"
    assert seqrec.prepare(log, tmp_path).manifest.columns["user"] == "session_id"
    with pytest.raises(SeqrecError, match="'NA' has 72%"):
        histories(log, user="user_id")


def test_a_rating_key_that_first_occurs_late_is_not_passed_over(tmp_path, monkeypatch):
    monkeypatch.setattr("seqrec.ingest.readers.text.MAX_LINE", 80)
    events = [{"user": "u", "item": n, "shop": {"stars": 1}, "overall": []} for n in range(9)]
    events.append({"user": "u", "item": 9, "Rating": 4})
    log = written(tmp_path, {"log": "\n".join(map(json.dumps, events))})
    with pytest.raises(SeqrecError, match=r"the key 'Rating', but not in its first lines.*--rating"):
        histories(log)
    assert histories(log, rating="none") == {"u": list("0123456789")}
    assert column(log, "ratings", rating="Rating")[-1] == 4


def test_a_remembered_filter_does_not_miss_types_under_another_name(tmp_path, caplog):
    def read(content, **options):
        reading = Reading(LogOptions(**options), inherited={"keep_events": ["Buy"]})
        (users,) = read_sequences(written(tmp_path, {"log": content}), reading)
        return users["item_ids"].to_pylist()

    funnel = "user,item,price,step\nu,a,1,view\nu,b,2,buy\n"
    with pytest.raises(SeqrecError, match=r"the column 'step' of .* has those types; name it with --event"):
        read(funnel)
    assert (read(funnel, event="step"), read(funnel, event="none")) == ([["b"]], [["a", "b"]])
    assert read("user,item,price\nu,a,1\n") == [["a"]] and "all its events count" in caplog.text


def test_parquet_columns_may_stand_in_any_order(tmp_path):
    pq.write_table(pa.table({"time": [2, 1], "item": ["a", "b"], "user": [7, 7]}), tmp_path / "log.parquet")
    assert histories(tmp_path / "log.parquet") == {"7": ["b", "a"]}
