import gzip
import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import seqrec
from seqrec import SeqrecError
from tests.helpers import DATA

LOG = pa.table({"user": ["u", "v", "w"], "item": ["007", "7", "x"]})
ROWS = [
    {"item_id": "7", "title": 'The "Café", again', "genres": ["Comedy", "Drama"], "sales": 5},
    {"item_id": "unsold", "title": "Other", "genres": ["War"], "sales": 0},
    {"item_id": "007", "title": None, "genres": ["Spy"], "sales": 9},
]
CSV = 'item_id,title,genres,sales\n7,"The ""Café"", again",Comedy|Drama,5\nunsold,Other,War,0\n007,,Spy,9\n'
EXPECTED = {
    "title": [None, 'The "Café", again', None],
    "attributes": [["genres=Spy"], ["genres=Comedy", "genres=Drama"], None],
}


def described(tmp_path, items, log=LOG, **options):
    if isinstance(items, str | bytes):
        name = "items.gz" if items[:2] == b"\x1f\x8b" else "items"
        (tmp_path / name).write_bytes(items.encode() if isinstance(items, str) else items)
        items = tmp_path / name
    dataset = seqrec.prepare(log, tmp_path / "data", items=items, **options)
    return {name: dataset.item_column(name).to_pylist() for name in dataset.manifest.item_columns}


@pytest.mark.parametrize(
    "items",
    [
        CSV,
        ("Catalogue\n\n" + CSV).replace("\n", "\r\n").encode("utf-16"),
        gzip.compress(CSV.encode()),
        '7::The "Café", again::Comedy|Drama\n007::::Spy\n',
        'asin\titem_id\ttitle\tgenres\nB1\t7\tThe "Café", again\tComedy, Drama\nB2\t007\t\tSpy\n',
        "\n".join(map(json.dumps, ROWS + ROWS)),
        pd.DataFrame(ROWS).to_csv(index=False),
        pd.DataFrame(ROWS).assign(sales=[1, "many", None]),
        CSV.replace("Comedy|Drama", "['Comedy' 'Drama']").replace(",,Spy", ",NULL,{Spy}"),
        pd.DataFrame(ROWS).to_parquet(),
    ],
    ids=["csv", "excel", "gzip", "colons", "two ids", "json", "lists in csv", "frame", "arrays", "parquet"],
)
def test_every_form_gives_the_same_columns(tmp_path, items):
    assert described(tmp_path, items) == EXPECTED


def test_items_with_text_but_no_event_are_kept_apart(tmp_path, caplog):
    log = pa.table({"user": list("uuvvw"), "item": ["a", "b", "a", "b", "rare"]})
    rows = ["a,A,1 2", "new,New,3 4", "plain,Plain,", "bare,,", "rare,Rare,1 1", "banned,Banned,1 1"]
    rows += ["twice,One,1 1", "twice,Two,1 2", "short,Short,1", "bad,Bad,x y", ",No id,1 1"]
    rows += ["B,Misspelt,1 1", "item,title,vector"]
    (items := tmp_path / "items.csv").write_text("\n".join(["item,title,vector", *rows]))
    options = {"items": items, "min_item_events": 2, "drop_items": "banned"}
    dataset = seqrec.prepare(log, tmp_path / "data", **options)
    assert dataset.item_ids().to_pylist() == ["a", "b"]
    assert dataset.item_column("title", untouched=True).to_pylist() == ["A", None, "New", "Plain"]
    assert "Leaving out 3 item(s) without an event, such as 'bad'" in caplog.text
    without = seqrec.prepare(log, tmp_path / "without", items_untouched="drop", **options)
    assert len(without.item_column("item_id", untouched=True)) == 2
    assert without.hash != dataset.hash


@pytest.mark.parametrize(("wish", "kept"), [(None, 0), ("keep", 4)])
def test_untouched_items_do_not_swamp_the_others_unasked(tmp_path, monkeypatch, wish, kept):
    monkeypatch.setattr("seqrec.ingest.items.FEW_UNTOUCHED", 2)
    items = pa.table({"item": list("xabcd"), "title": list("XABCD")})
    dataset = seqrec.prepare(LOG, tmp_path / "data", items=items, items_untouched=wish)
    assert dataset.manifest.untouched_items == kept


def test_the_logs_own_column_name_decides_between_ids(tmp_path):
    assert described(tmp_path, "id,item,title\n7,x,Ex\nx,9,Nine\n") == {"title": [None, None, "Ex"]}


def test_named_columns_and_vectors(tmp_path):
    items = "code;a;b;shelf;e\n7;One;two;3 4 3;[0.5, 1]\nx;;;;\n"
    options = {"items_id": "code", "items_text": "a,b", "items_attributes": ["shelf"], "items_vector": "e"}
    assert described(tmp_path, items, **options) == {
        "text": [None, "One two", None],
        "attributes": [None, ["shelf=3", "shelf=4"], None],
        "vector": [None, [0.5, 1], None],
    }
    assert pq.read_schema(tmp_path / "data/items.parquet").field("vector").type == pa.list_(pa.float32())


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("", "holds no rows"),
        ("7,Seven\n", "add a header line"),
        ("item,price\n7,3\n", "'price'.*--items-title"),
        ("item,title\n8,Eight\n", "none of the log's item ids, which look like '007'"),
        ("item,vector\n7,1\n7,2\n", "line 3: the item '7' has two different vectors"),
        ("id,sku,title\n7,x,a\nx,7,b\n", "'id', 'sku'; choose one with --items-id"),
        ("item,name,name\n7,a,b\n", "more than one column 'name'"),
        ("item,title\n7,a,b\n", "line 2: expected 2 columns"),
        ("item,vector\n7,1 2\nx,1\n", "line 3: this vector's length"),
        ("item,vector\n7,1 nan\n", "line 2: the vector is not"),
        ("item,title\n7,Café\n".encode("cp1252"), "line 2: not UTF-8.*--items-encoding"),
    ],
)
def test_bad_item_files_get_the_cause(tmp_path, items, message):
    with pytest.raises(SeqrecError, match=message):
        described(tmp_path, items)
    assert not (tmp_path / "data").exists()


def test_the_hash_covers_what_describes_the_items(tmp_path):
    tables = [None, *(pa.table({"item": [i], "title": [t]}) for i, t in [("7", "a"), ("7", "b"), ("x", "a")])]
    datasets = [seqrec.prepare(LOG, tmp_path / str(n), items=items) for n, items in enumerate(tables)]
    assert len({dataset.hash for dataset in datasets}) == 4
    with pytest.raises(SeqrecError, match="have no title; prepare it with --items"):
        datasets[0].item_column("title")


@pytest.mark.skipif(not DATA.is_dir(), reason="the public sets are not here")
@pytest.mark.parametrize(
    ("log", "items", "item", "missing", "attributes"),
    [
        ("ufrec/beauty.txt", "ufrec/side/beauty_items.tsv.gz", "1", {"title": 7}, "466 4 5 112 504"),
        ("ufrec/sports.txt", "ufrec/side/sports_items.tsv.gz", "2", {}, "930 2 3 4 68 69 71"),
        ("ufrec/office.txt", "ufrec/side/office_items.tsv.gz", "1", {"text": 0}, "28 280"),
        ("ratings/ml-latest-small/ratings.csv", "ratings/ml-latest-small/movies.csv", "6", {"title": 0},
         "Action Crime Thriller"),
        ("ratings/movietweetings-100k/ratings.dat", "ratings/movietweetings-100k/movies.dat", "0004936",
         {"title": 0}, "Comedy Short"),
    ],
)  # fmt: skip
def test_public_item_files(tmp_path, log, items, item, missing, attributes):
    dataset = seqrec.prepare(DATA / log, tmp_path / "data", items=DATA / items)
    assert dataset.item_columns == [*missing, "attributes"]
    assert {name: dataset.item_column(name).null_count for name in missing} == missing
    tokens = dataset.item_column("attributes")[dataset.item_ids().index(item).as_py()].as_py()
    assert [token.split("=")[1] for token in tokens] == attributes.split()
