"""Filters, the fallback, similar items, fresh logs and Ray."""

import io
import shutil
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import seqrec
from seqrec import SeqrecError
from tests.cli.test_cli import seqrec as command  # noqa: F401
from tests.helpers import QUICK, as_log, random_lists
from tests.inference.test_recommend import by_user

IDS = [f"i{item}" for item in range(40)]
ITEMS = {
    item: {"genres": ["Comedy", "Drama", "Sci-Fi"][n % 3 :][:2], "brand": f"b{n % 7}"}
    for n, item in enumerate(IDS)
}
DAY = 86_400


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    items = pa.Table.from_pylist(
        [{"item": item, "title": item.upper(), **row} for item, row in ITEMS.items()]
    )
    return seqrec.prepare(as_log(random_lists(60, 40, 4, 25)), tmp_path_factory.mktemp("data"), items=items)


@pytest.fixture(scope="module")
def run(dataset, tmp_path_factory):
    return seqrec.train(dataset, tmp_path_factory.mktemp("run"), model="sasrec", settings=QUICK)


@pytest.fixture(scope="module")
def pairwise(dataset, tmp_path_factory):
    return seqrec.train(dataset, tmp_path_factory.mktemp("run"), model="transitions")


@settings(max_examples=25)
@given(
    allow=st.none() | st.lists(st.sampled_from(IDS), min_size=1, max_size=30),
    deny=st.lists(st.sampled_from(IDS), max_size=20),
    genres=st.sets(st.sampled_from(["Comedy", "Drama", "Sci-Fi"]), min_size=1),
    brands=st.sets(st.sampled_from(["b0", "b1", "b2"])),
    seen=st.sampled_from(["keep", "drop"]),
)
def test_a_filtered_list_is_the_head_of_the_whole_ranking_without_the_other_items(
    run, pairwise, allow, deny, genres, brands, seen
):
    passing = {
        item
        for item in set(allow or IDS) - set(deny)
        if genres & set(ITEMS[item]["genres"]) and ITEMS[item]["brand"] not in brands
    }
    filters = {"allow": allow, "deny": deny, "where": {"genres": genres}, "where_not": {"Brand": brands}}
    for model in (run, pairwise):
        for user in ("u1", "stranger"):
            whole = model.recommend(user=user, k=40, seen=seen).to_pylist()
            scores = {row["item_id"]: row["score"] for row in whole if row["item_id"] in passing}
            found = model.recommend(user=user, k=5, seen=seen, **filters).to_pydict()
            assert found["score"] == pytest.approx(list(scores.values())[:5], abs=1e-5)
            assert found["score"] == pytest.approx([scores[item] for item in found["item_id"]], abs=1e-5)
            assert found["title"] == [item.upper() for item in dict.fromkeys(found["item_id"])]


@pytest.mark.parametrize(
    "content",
    [
        "i1\ni2\n",
        '\ufeff i1 \r\n\r\n"i2"',
        "item_id\ni1\ni2\n",
        'Recalled goods\n\nReason;Product ID\n"a;b";i1\nc; i2\n;\n',
        pa.table({"anything": ["i1", None, "i2"]}),
        pa.Table.from_pandas(pd.DataFrame({"anything": ["i1", "i2"]}, index=["a", "b"])),
        pa.table({"reason": ["a", "b"], "item": ["i1", "i2"]}),
    ],
)
def test_ids_are_read_from_a_file(run, content, tmp_path):
    file = tmp_path / "ids"
    file.write_bytes(content.encode()) if isinstance(content, str) else pq.write_table(content, file)
    assert set(run.recommend([], allow=file)["item_id"].to_pylist()) == {"i1", "i2"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where_not": {"genre": "Comedy"}}, "no item has the attribute 'genre'"),
        ({"where": {"genre": "Comedy"}}, "there are 'brand', 'genres'"),
        ({"deny": [1.0]}, "1.0 is no id"),
        ({"deny": pd.Series(IDS) == "i1"}, "False is no id"),
        ({"history": {"i1", "i2"}}, "oldest event first"),
        ({"history": ["i1"], "times": [pd.NaT]}, "time is missing"),
        ({"columns": {"user": "visitor"}}, "give the log too"),
        ({"deny": "i1"}, "there is no file"),
        ({"denied": ["i1"]}, "no option 'denied'"),
        ({"user": ["u1"]}, "give several as users"),
        ({"history": ["i1", "i2"], "times": ["2024-02-01", "2024-01-01"]}, "oldest first"),
        ({"history": ["i1", "i2"], "ratings": [5]}, "one value for each"),
    ],
)
def test_a_mistaken_option_is_refused(run, options, message):
    with pytest.raises(SeqrecError, match=message):
        run.recommend(**options)


@pytest.mark.parametrize(
    ("fixed", "same", "warning"),
    [
        ({"where_not": {"genres": "Comdy"}}, {}, "genres='comdy'; there are such values as 'comedy'"),
        ({"where_not": {"brand": ["gone", "b1"]}}, {"where_not": {"brand": "b1"}}, "brand='gone'"),
        ({"where": {"brand": ["gone", "b1"]}}, {"where": {"brand": "b1"}}, "brand='gone'"),
        ({"deny": ["gone", "i1"]}, {"deny": ["i1"]}, "1 of the 2 items of the deny list"),
        ({"allow": ["gone", "i1"]}, {"allow": ["i1"]}, "1 of the 2 items of the allow list"),
        ({"where": {"brand": "gone"}}, None, "lists are empty"),
        ({"allow": ["gone"]}, None, "lists are empty"),
        ({"allow": []}, None, "lists are empty"),
        ({"deny": IDS}, None, "lists are empty"),
    ],
)
def test_a_fixed_filter_outlasts_its_items_and_says_so(run, fixed, same, warning, caplog):
    for lists in (partial(run.recommend, users=["u1", "u2", "stranger"]), run.similar):
        expected = lists()[:0] if same is None else lists(**same)
        assert warning not in caplog.text
        assert lists(**fixed) == expected and warning in caplog.text
        caplog.clear()


@pytest.mark.parametrize("attributes", ["Recalled", "Recalled,brand"])
def test_an_attribute_stays_known_in_a_week_when_no_item_has_it(attributes, tmp_path):
    (items := tmp_path / "items.csv").write_text("item,brand,Recalled\ni0,b0,\ni1,b1,\nunsold,b1,yes\n")
    options = {"model": "popular", "items": items, "items_attributes": attributes, "report": False}
    run = seqrec.run(as_log([[0, 1, 0, 1]]), tmp_path / "run", **options)
    assert run.recommend([], where_not={"recalled": "yes"}) == run.recommend([])
    with pytest.raises(SeqrecError, match=r"attribute 'recaled'; there are .*'recalled'"):
        run.recommend([], where_not={"recaled": "yes"})


def test_a_deny_list_that_is_easily_misread_lets_no_item_pass(tmp_path, caplog):
    log = pa.table({"user": ["a"] * 10, "item": ["Tent", "Movie", "007", "12", "=x"] * 2})
    run = seqrec.run(log, tmp_path / "run", model="popular", refit=False)
    for item, meant in {7: "007", "12.0": "12", "'=x": "=x"}.items():
        offered = run.recommend([], deny=[item])["item_id"].to_pylist()
        assert set(offered) == set(log["item"].to_pylist()) - {meant}
        assert f"has {str(item)!r} where the model has {meant!r}" in caplog.text
        assert run.recommend([], allow=[item, "Tent"])["item_id"].to_pylist() == ["Tent"]
    for text in ("Tent\nMovie\n", "Movie\nTent\n", "Recalled\nitem\nTent\nMovie\n"):
        (file := tmp_path / "deny.txt").write_text(text)
        assert set(run.ids(file, "deny")) == {"Tent", "Movie"}


def test_a_deny_file_whose_columns_have_no_names_is_refused(run, tmp_path):
    (tmp_path / "deny.csv").write_text("i1,recalled\ni2,sold out\n")
    with pytest.raises(SeqrecError, match="one id a line"):
        run.recommend(deny=tmp_path / "deny.csv")


def test_strangers_get_recent_popular_items_that_held_out_events_do_not_touch(tmp_path):
    days = {"old": range(60), "recent": range(80, 100), "held out": [100, 101] * 10}
    events = sorted((day, item) for item in days for day in days[item])
    rows = [
        {"user": f"u{n % 5}", "item": item, "time": 1.6e9 + DAY * day} for n, (day, item) in enumerate(events)
    ]
    rows[-1] |= {"user": "newcomer", "item": "recent"}
    run = seqrec.run(pa.Table.from_pylist(rows), tmp_path / "run", model="popular", seen="keep")
    held_out = seqrec.load(run.path / "held-out-model")
    assert held_out.recommend(["old"], seen="keep")["item_id"].to_pylist() == ["old", "recent"]
    assert held_out.recommend([])["item_id"].to_pylist() == ["recent", "old"]
    log = pa.table({"user": ["x"], "item": ["y"]})
    for lists in (run.recommend([]), run.recommend(["y"]), run.recommend(user="x"), run.recommend(log=log)):
        assert lists["item_id"].to_pylist() == ["held out", "recent", "old"]
        assert lists["fallback"].to_pylist() == [True] * 3
    mixed = run.recommend(users=["x", "u0", "u0"], k=1, seen="keep").select(["user_id", "fallback"])
    assert mixed.to_pydict() == {"user_id": ["u0", "x"], "fallback": [False, True]}
    # The newcomer's event is the one hit of the test part.
    assert run.metrics["test"]["all"]["mrr@5"] == 0
    assert run.metrics["test_apart"]["first_events"]["all"]["mrr@5"] == 1
    assert seqrec.evaluate(run)["test"] == run.metrics["test"]


def test_a_fresh_log_is_filtered_as_the_training_log_was(tmp_path, caplog):
    log = as_log(random_lists(30, 12, 12, 20))
    rng = np.random.default_rng(0)
    log = log.append_column("kind", [rng.choice(["buy", "view", "return"], len(log))])
    log = log.append_column("rating", [rng.integers(1, 6, len(log))])
    filters = {"keep_events": "buy,view", "min_rating": 2, "drop_users": "u3", "drop_repeats": "consecutive"}
    run = seqrec.run(
        log, tmp_path / "run", model="sasrec", settings=QUICK, refit=False, event="kind", **filters
    )
    assert run.recommend(log=log) == run.recommend() != run.recommend(log=log, columns={"keep_events": []})
    one = pa.table({"user": ["a", "a"], "item": ["i1", "i2"], "kind": ["buy", "return"]})
    assert run.recommend(log=one)["score"] == run.recommend(["i1"])["score"]
    assert "--min-rating, but the table has no rating column" in caplog.text
    assert run.recommend(log=one.drop(["kind"]))["score"] == run.recommend(["i1", "i2"])["score"]


def test_a_typed_history_with_ratings_equals_the_users(rated_run, rated_log):
    events = rated_log[:16].to_pydict()
    typed = rated_run.recommend(events["item"], ratings=events["rating"])["score"]
    assert typed == rated_run.recommend(log=rated_log[:16].set_column(0, "user", [["new"] * 16]))["score"]
    unrated = rated_run.recommend(events["item"])["score"]
    assert typed != unrated == rated_run.recommend(events["item"], ratings=np.full(16, np.nan))["score"]


def test_similar_items_are_the_nearest_by_cosine(run, pairwise, caplog):
    vectors = run.bundle.ranker.model.items.weight.detach().numpy()
    vectors = vectors - vectors.mean(0)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    ids, found = run.bundle.item_ids.to_pylist(), run.similar(k=3, deny=["i0"])
    assert found.column_names == ["similar_to", "rank", "item_id", "score", "title"]
    for number, item in enumerate(ids):
        nearest = [ids[n] for n in np.argsort(-vectors @ vectors[number]) if ids[n] not in (item, "i0")]
        assert found[3 * number :][:3]["item_id"].to_pylist() == nearest[:3]
    with pytest.raises(SeqrecError, match="does not know 'new'"):
        run.similar("new")
    assert run.similar(["gone", "i1"]) == run.similar("i1") and "no list: 'gone'" in caplog.text
    with pytest.raises(SeqrecError, match="no item vectors"):
        pairwise.similar("i1")


def test_the_commands_take_filters(command, run, tmp_path):  # noqa: F811
    (tmp_path / "deny.txt").write_text("i0\n")
    (tmp_path / "users.csv").write_text("customer,town\nu1,a\nnew,b\n")
    filters = "--deny-file=deny.txt", "--deny=i7,i14", "--where=brand=b0", "--where=brand=b1", "--k=40"
    filters += ("--where-not=genres=Comedy", "--out=lists.parquet")
    status, printed = command("recommend", run.path, "--users=users.csv", "--seen=keep", *filters)
    assert (status, "'new'" in printed) == (0, True)
    expected = {"i1", "i8", "i22", "i28", "i29", "i35"}
    lists = by_user(pq.read_table("lists.parquet"))
    assert {user: set(items) for user, items in lists.items()} == {"u1": expected, "new": expected}
    (tmp_path / "lists.parquet").unlink()
    assert command("similar", run.path / "model", "--item=i1", *filters)[0] == 0
    assert set(pq.read_table("lists.parquet")["item_id"].to_pylist()) == expected - {"i1"}
    assert "fallback" in command("recommend", run.path, "--history=")[1]
    assert "gains nothing" in command("index", run.path)[1]


def test_printing_the_first_lists_does_not_make_them_all(command, run, monkeypatch):  # noqa: F811
    monkeypatch.setattr("seqrec.inference.lists.TABLE_LISTS", 25)
    monkeypatch.setattr("seqrec.cli.lists.COUNTED_ROWS", 10)
    assert "first 20 of 25 or more rows" in command("similar", run.path, "--k=1")[1]


@pytest.mark.ray
@pytest.mark.usefixtures("shared_ray")
def test_lists_from_ray_equal_those_made_here_and_are_whole_or_absent(
    run, s3, s3_server, monkeypatch, tmp_path
):
    monkeypatch.setattr("seqrec.inference.lists.TABLE_LISTS", 7)
    monkeypatch.setattr("seqrec.distributed.lists.WORKER_PIECES", 3)
    options, out = (
        {"k": 4, "where": {"genres": "Drama"}, "users": ["new", *by_user(run.recommend())]},
        f"{s3}/a.parquet",
    )
    broken = seqrec.load(shutil.copytree(run.path, tmp_path / "broken"))
    broken.bundle.ranker.model.positions.data[10] = np.nan  # which only the longer histories reach
    broken.bundle.save(broken.model_folder)
    seqrec.recommend(run, out, workers=2, **options)
    with pytest.raises(SeqrecError, match="scores are not finite"):
        seqrec.recommend(broken, out, workers=2)
    (written,) = s3_server.objects(s3).values()
    assert pq.read_table(io.BytesIO(written)) == run.recommend(**options)
