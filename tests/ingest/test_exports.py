"""Logs and item files in the shapes that shops and analytics tools export."""

import json
import pickle
import subprocess
import sys

import pandas as pd
import pyarrow as pa
import pytest

import seqrec
from seqrec import SeqrecError
from tests.ingest.test_formats import written
from tests.ingest.test_items import described
from tests.ingest.test_log import NOON, column, histories, timed
from tests.ingest.test_partitions import users_of


def read(tmp_path, content, **options):
    """Each user's items as one text, and the manifest."""
    log = written(tmp_path, {"log": content}) if isinstance(content, str | bytes) else content
    dataset = seqrec.prepare(log, tmp_path / "data", **options)
    return {user["user_id"]: " ".join(user["items"]) for user in users_of(dataset)}, dataset.manifest


TIMES = [("1710400000", "1710300000"), ("1710400000000", "1710300000000"), ("20240314", "20240313")]
TIMES += [("3/14/2024", "3/13/2024"), ("14-03-2024", "13-03-2024"), ("2024年3月14日", "2024年3月13日")]


@pytest.mark.parametrize("form", ["csv", "no header", "json", "parquet", "frame"])
@pytest.mark.parametrize("times", TIMES, ids=str)
def test_times_are_recognised_by_their_values(tmp_path, form, times):
    frame = pd.DataFrame({"user": "u1", "item": ["b", "a"], "price": 3, "时间": times})
    log = {
        "csv": frame.to_csv(index=False),
        "no header": frame.to_csv(index=False, header=False),
        "json": frame.to_json(orient="records", lines=True),
        "parquet": frame.to_parquet(),
        "frame": frame,
    }[form]
    found, manifest = read(tmp_path, log, **({"user": 1, "item": 2} if form == "no header" else {}))
    assert (found, manifest.guessed) == ({"u1": "a b"}, {"time_column": 2})


def test_a_spreadsheets_days_are_times_under_a_name_that_says_so():
    log = pd.DataFrame(
        {"user": "u", "item": ["b", "a"], "price": [45000, 46000], "Sale day": [45323, 45322.5]}
    )
    assert histories(log) == {"u": ["a", "b"]}


def test_other_dates_and_numbers_are_not_taken_for_the_time(tmp_path):
    log = pd.DataFrame({"user": [n // 6 for n in range(30)], "item": list(range(6)) * 5})
    log = log.assign(
        birthday="1990-01-01", ticket_no=1710400000, out=[f"2020-01-0{n + 1}" for n in log["item"]]
    )
    assert "time" not in read(tmp_path, log)[1].columns


def test_several_columns_of_dates_are_asked_about():
    log = pd.DataFrame(
        {"user": "u", "item": ["b", "a"], "paid": ["2024-03-14", "2024-03-13"], "sent": 1710400000}
    )
    with pytest.raises(SeqrecError, match=r"possible time column: 'paid', 'sent'. Choose one with --time"):
        histories(log)
    assert (histories(log, time="paid"), histories(log, time="none")) == (
        {"u": ["a", "b"]},
        {"u": ["b", "a"]},
    )


def test_hints_point_to_the_column_of_times(tmp_path, caplog):
    log = written(tmp_path, {"log": "1,5,3,pv,1710400000\n1,6,4,pv,1710300000\n"})
    with pytest.raises(SeqrecError, match="--user 1 --item 2 --time 5;"):
        histories(log)
    histories(log, user=1, item=2, time=3)
    assert "give --time 5" in caplog.text


@pytest.mark.parametrize(
    "time",
    [
        "Wed Jan 31 13:00:00 +0100 2024",
        "Wed Jan 31 12:00:00 2024",
        "Wed Jan 31 12:00:00 UTC 2024",
        "Wed Jan 31 2024 07:00:00 GMT-0500 (Eastern Standard Time)",
    ],
)
def test_dates_as_programs_print_them(time):
    assert column(timed([time]), "timestamps") == [NOON]


@pytest.mark.parametrize("by", [["date"], ["user", "date"]])
@pytest.mark.parametrize("step", [1, -1])
def test_a_file_that_runs_newest_first_has_its_ties_backwards(tmp_path, by, step):
    rows = [(user, item, f"2024-03-1{item // 2}") for user in "uv" for item in range(12)]
    log = pd.DataFrame(rows, columns=["user", "item", "date"]).sort_values(by, kind="stable")[::step]
    found, manifest = read(tmp_path, log, ties="ordered")
    assert set(found.values()) == {" ".join(map(str, range(12)))}
    assert manifest.guessed == ({"newest_first": 24} if step < 0 else {})


def test_guests_returns_and_rows_without_an_item_are_counted(tmp_path, caplog):
    caplog.set_level("INFO", "seqrec")
    rows = ["u,a,2", ",b,1", "u,c,-1", "u,d,0", "u,e,", "u,,1", "u,f,(2)", "u,g,2-", "u,h,1 box", "u,i,-0.0"]
    found, manifest = read(tmp_path, "\n".join(["customer,sku,Qty", *rows]))
    assert (found, manifest.dropped) == ({"u": "a d e h i"}, {"guests": 1, "returns": 3, "no_item": 1})
    assert "guests' rows, which have no user id: 1 of 10 (10.0%)" in caplog.text


@pytest.mark.parametrize("other", ["user_pseudo_id", "session_id"])
@pytest.mark.parametrize("absent", [None, "NA"])
def test_a_user_column_that_is_mostly_empty_gives_way(tmp_path, other, absent):
    log = pd.DataFrame({"user_id": ["m", absent, absent], other: list("xyy"), "item": list("abc")})
    found, manifest = read(tmp_path, log.to_json(orient="records", lines=True))
    assert (found, manifest.guessed) == ({"x": "a", "y": "b c"}, {"user_column": 3})


@pytest.mark.parametrize(
    ("users", "options", "expected"),
    [
        (["17850.0", "", "12.0", "nan"], {}, {"17850", "12"}),
        (["17850.0", "12.0"], {"drop_users": "12.0"}, {"17850"}),
        (["17850.0", "12.0"], {"float_ids": "keep"}, {"17850.0", "12.0"}),
        ([*["7.0"] * 200_000, "7"], {}, {"7.0", "7"}),
        (["7.0", "7", "x"], {"float_ids": "whole"}, {"7", "x"}),
    ],
)
def test_ids_that_pandas_made_into_floats(tmp_path, users, options, expected):
    log = written(tmp_path, {"log": "user,item\n" + "".join(f"{user},a\n" for user in users)})
    assert histories(log, **options).keys() == expected


def test_a_frame_of_floats_and_of_mixed_ids():
    frame = pd.DataFrame({"user": [17850, None, 12, 12], "item": [85123, "85123A", "85123A", 7.0]})
    assert histories(frame) == {"17850": ["85123"], "12": ["85123A", "7"]}
    assert histories(pd.DataFrame({"user": ["u"], "item": [[7, "a"]]})) == {"u": ["7", "a"]}
    with pytest.raises(SeqrecError, match="give it one type"):
        histories(pd.DataFrame({"user": "u", "item": [[7], "a"]}))


def sessions(*lists):
    return [
        {"session": "s", "events": [{"aid": a, "ts": t, "type": "click"} for a, t in some]} for some in lists
    ]


LISTS = {
    "objects": (sessions([(8, 3), (7, 2)], [], [(9, 4)]), {}),
    "named": (sessions([(8, 3), (7, 2), (None, 1), (9, 4)]), {"item": "events.aid", "time": "events.ts"}),
    "in step": (
        [{"user": "s", "skus": [9, 7, 8], "at": [3, 1, 2]}, {"user": "s"}],
        {"item": "skus", "time": "at"},
    ),
    "two deep": (
        [
            {
                "user": "s",
                "hits": [{"product": [{"sku": 7}, {"sku": 8}]}, {"product": []}, {"product": [{"sku": 9}]}],
            }
        ],
        {},
    ),
}


@pytest.mark.parametrize("form", ["json", "parquet", "frame"])
@pytest.mark.parametrize("name", LISTS)
def test_each_element_of_a_list_is_an_event(tmp_path, form, name):
    rows, options = LISTS[name]
    frame = pd.DataFrame(rows)
    log = {"json": "\n".join(map(json.dumps, rows)), "parquet": frame.to_parquet(), "frame": frame}[form]
    found, manifest = read(tmp_path, log, **options)
    assert (found, manifest.dropped) == ({"s": "7 8 9"}, {"no_item": 1})


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('session,clicks\ns,"[7, 8]"\ns,[9]\n', {"item": "clicks"}),
        ("session,item\ns,['7' '8' '9']\n", {}),
        ("session_id:token\titem_id_list:token_seq\titem_id:token\ns\t7\t8\ns\t7 8\t9\n", {}),
        ("{'user': 's', 'item': 7}\n{'user': 's', 'item': 8, 'new': True}\n{'user': u's', 'item': 9}", {}),
    ],
)
def test_lists_and_objects_written_as_text(tmp_path, content, options):
    assert read(tmp_path, content, **options)[0] == {"s": "7 8 9"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            '{"user": 1, "item": [1], "time": [1]}\n{"user": 1, "item": [1, 2], "time": [1]}',
            "line 2: its lists",
        ),
        ('{"user": 1, "item": 2, "time": [1]}', "'time' of .* has several values for one item"),
        ('{"user": 1, "item": [1]}\n{"user": 1, "item": [{"a": 1}]}', "line 2: its list holds"),
        ("session,item_id_list,item\ns,1 2,3\ns,1,2\n", "line 3: its list of earlier items"),
    ],
)
def test_lists_that_do_not_fit_are_refused(tmp_path, content, message):
    with pytest.raises(SeqrecError, match=message):
        read(tmp_path, content)


@pytest.mark.parametrize("options", [{}, {"layout": "histories"}])
def test_lines_that_begin_with_their_length(tmp_path, options):
    found, _ = read(tmp_path, "2 7 8\n1 9\n2 5 6\n3 1 2 3\n", **options)
    assert found == {"1": "7 8", "2": "9", "3": "5 6", "4": "1 2 3"}


@pytest.mark.parametrize(
    ("items", "options"),
    [
        ("item,title,colour\n7,Mug,red\n7,,blue\n7,,\n", {}),
        ("item,title,colour\n7,damaged,red\n7,Mug,red\n7,Mug,blue\n", {}),
        ("item,title,colour\n7.0,Mug,red|blue\n", {}),
        (pd.DataFrame({"item": [7.0, None], "title": "Mug", "colour": "red|blue"}), {}),
        (pd.DataFrame({"item": [7, "y"], "title": "Mug", "colour": "red|blue"}), {}),
        ("item_id:token\ttitle:token_seq\tcolour:token_seq\n7\tMug\tred blue\n", {}),
        ("{'asin': '7', 'title': 'Mug', 'colour': [['red', 'blue']]}\n", {}),
        ("7;Mug;red|blue\n2;Two;\n", {"items_id": 1, "items_title": 2, "items_attributes": 3}),
    ],
    ids=["variants", "order lines", "floats", "float frame", "mixed", "token_seq", "python", "no header"],
)
def test_item_files_as_they_are_exported(tmp_path, items, options):
    found = described(tmp_path, items, pa.table({"user": ["u"], "item": ["7"]}), **options)
    assert found["title"] == ["Mug"]
    assert [token.split("=")[1] for token in found["attributes"][0]] == ["red", "blue"]


def test_a_fitted_model_outlasts_its_process_in_a_pickle(tmp_path):
    code = """import pickle, sys, pandas, seqrec
log = pandas.DataFrame({"user": [n // 4 for n in range(40)], "item": [n % 9 for n in range(40)]})
model = seqrec.fit(log, model="popular", report=False, progress=False)
open(sys.argv[1], "wb").write(pickle.dumps((model, model.recommend(user=1))))"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "model.pkl"], check=True)
    model, lists = pickle.loads((tmp_path / "model.pkl").read_bytes())
    pd.testing.assert_frame_equal(model.recommend(user=1), lists)
