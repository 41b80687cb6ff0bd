"""Baskets, target events and the user's own split."""

import itertools
import random

import pandas as pd
import pyarrow as pa
import pytest

import seqrec
from seqrec import SeqrecError
from tests.helpers import DATA
from tests.ingest.test_partitions import cut_small, users_of

DAY = 86_400
START = 19_700 * DAY


def baskets_of(dataset):
    """Each user's baskets, as texts of their items, with | before validation and before test."""

    def text(user):
        numbers = user.get("baskets") or range(len(user["items"]))
        marks = [" " * (a != b) for a, b in itertools.pairwise([numbers[0], *numbers])] + [""]
        for end in (user["train_end"], user["validation_end"]):
            assert end in (0, len(numbers)) or marks[end], "a basket is cut"
            marks[end] = marks[end].strip() + "|"
        return "".join(mark + item for mark, item in zip(marks, [*user["items"], ""], strict=True))

    return {user["user_id"]: text(user) for user in users_of(dataset)}


def one_user(tmp_path, options, **columns):
    log = pa.table({"user": ["u"] * 6, "item": list("abcdef")} | {k: list(v) for k, v in columns.items()})
    split = {} if "split_column" in options else {"split": "leave-one-out"}
    return seqrec.prepare(log, tmp_path / "data", **split | options)


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"time": "112233"}, {}, "ab|cd|ef"),
        ({"time": "111122"}, {}, "abcd ef||"),
        ({"time": "112233"}, {"ties": "ordered"}, "a b c d|e|f"),
        ({"time": "112233", "n": "212121"}, {"tiebreak": "n"}, "b a d c|f|e"),
        ({}, {}, "a b c d|e|f"),
        ({"order_id": "xxyyzz"}, {}, "ab|cd|ef"),
        ({"time": "111111", "InvoiceNo": "zyzyxx"}, {}, "ac|bd|ef"),
        ({"time": "162345", "order": "xxyyzz"}, {}, "ab|cd|ef"),
        ({"time": "112233", "order": "uvwxyz"}, {}, "ab|cd|ef"),
        ({"time": "112233", "order": [""] * 6}, {}, "ab|cd|ef"),
        ({"time": "112333", "order": ["", "NULL", "", "x", "y", "y"]}, {}, "ab c|d|ef"),
        ({"time": "123456", "transaction": "001011"}, {}, "a b c d|e|f"),
        ({"time": "112233", "order": "xxyyzz"}, {"ties": "ordered"}, "a b c d|e|f"),
        ({"time": "123456", "order": "xxyyzz"}, {"basket": "none"}, "a b c d|e|f"),
        ({"time": "123456", "trip": "xxyyzz"}, {"basket": "trip"}, "ab|cd|ef"),
        ({"time": "123456", "event": "BvbvBv"}, {"target_events": "b"}, "a b|c d|e f"),
        ({"time": "122345", "event": "bvbvbv"}, {"target_events": "b"}, "a|bc d|e f"),
        ({"time": "123456", "event": "vvvbvb"}, {"target_events": "b"}, "a b c d e f||"),
    ],
    ids=str,
)
def test_which_events_are_held_out_together(tmp_path, columns, options, expected):
    assert baskets_of(one_user(tmp_path, options, **columns)) == {"u": expected}


def test_places_within_an_order_are_no_order_ids(tmp_path):
    log = pd.DataFrame(itertools.product("uvw", range(4), range(3)), columns=["user", "time", "order"])
    manifest = seqrec.prepare(log.assign(item=range(36)), tmp_path).manifest
    assert ("basket" in manifest.columns, manifest.baskets) == (False, 12)


@pytest.mark.parametrize("split", ["time", "leave-one-out", "user-fraction"])
def test_no_split_cuts_an_order_however_the_log_is_cut(tmp_path, split):
    rng = random.Random(0)
    rows = [
        {
            "user": user,
            "order": f"{user}-{order}",
            "item": f"{order}.",
            "time": 100 * order + rng.randrange(300),
        }
        for user in range(15)
        for order in range(rng.randint(1, 12))
        for _ in range(rng.randint(1, 4))
    ]
    log = pa.Table.from_pylist(rng.sample(rows, len(rows)))
    whole = seqrec.prepare(log, tmp_path / "whole", split=split)
    with cut_small(40):
        assert seqrec.prepare(log, tmp_path / "parts", split=split).manifest == whole.manifest
    found = [basket for text in baskets_of(whole).values() for basket in text.replace("|", " ").split()]
    assert all(len(set(basket.split(".")[:-1])) == 1 for basket in found)
    assert len(found) == whole.manifest.baskets == len({row["order"] for row in rows})
    assert whole.manifest.split.name == split


@pytest.mark.parametrize(
    ("change", "options", "together"),
    [
        (lambda log: log, {}, False),
        (lambda log: log, {"ties": "together"}, True),
        (lambda log: log.sort_values(["user", "item"]), {}, True),
        (lambda log: log.astype({"item": str}).sort_values(["user", "item"], ascending=False), {}, True),
        (lambda log: log.assign(time=log["time"] + log["user"]), {}, True),
        (lambda log: log.assign(quantity=1), {}, True),
    ],
    ids=["clicks", "asked", "sorted", "sorted as text", "exact times", "purchases"],
)
def test_clicks_with_only_a_date_keep_their_order(tmp_path, change, options, together):
    rng = random.Random(0)
    rows = [(user, item, START + user * DAY) for user in range(30) for item in rng.sample(range(200), 4)]
    log = change(pd.DataFrame(rows, columns=["user", "item", "time"]))
    manifest = seqrec.prepare(log, tmp_path, **options).manifest
    assert (manifest.baskets, manifest.guessed.get("ties_ordered")) == ((30, None) if together else (0, 90))
    assert manifest.filters["ties"] == ("together" if together else "ordered")


def test_nothing_is_learned_from_ties_that_are_sorted_by_item(tmp_path):
    rng = random.Random(0)
    rows = [(n, item, START + n // 5 * DAY) for n in range(140) for item in sorted(rng.sample(range(60), 12))]
    log = pd.DataFrame(rows, columns=["user", "item", "time"])
    transitions, popular = (
        seqrec.run(log, tmp_path / model, model=model, report=False).metrics["test"]["all"]
        for model in ("transitions", "popular")
    )
    assert transitions == pytest.approx(popular, abs=0.05)
    with pytest.raises(SeqrecError, match=r"no user has two training baskets.*--ties ordered"):
        seqrec.run(log, tmp_path / "sasrec", model="sasrec")


def test_a_split_by_time_takes_its_shares_of_the_targets(tmp_path):
    log = pd.DataFrame(
        {"user": 1, "item": range(300), "time": range(300), "event": ["buy"] * 100 + ["view"] * 200}
    )
    assert seqrec.prepare(log, tmp_path, target_events="buy").manifest.split.test_targets == 10


def test_a_purchase_is_no_repeat_of_a_view(tmp_path):
    log = pd.DataFrame({"user": 1, "item": 7, "event": ["view", "view", "buy"]})
    assert seqrec.prepare(log, tmp_path, target_events="buy", drop_repeats="all").manifest.events == 2


def parts(letters):
    return [{"t": "Train", "v": "valid", "x": "test"}.get(letter, letter) for letter in letters]


@pytest.mark.parametrize(
    ("columns", "expected", "guessed"),
    [
        ({"part": parts("tttvvx")}, "a b c|d e|f", {}),
        ({"part": parts("xxtttv")}, "c d e|f|a b", {}),
        ({"part": parts("ttttxx")}, "a b c|d|e f", {"validation_from_training": 1}),
        ({"part": parts("tttttx"), "time": "123345"}, "a b cd|e|f", {"validation_from_training": 1}),
        ({"part": parts("ttvvvx"), "time": "123455"}, "a b|c d|ef", {"moved_with_basket": 1}),
    ],
)
def test_the_users_own_split(tmp_path, columns, expected, guessed):
    dataset = one_user(tmp_path, {"split_column": "part"}, **columns)
    assert (baskets_of(dataset)["u"], dataset.manifest.guessed) == (expected, guessed)


def test_validation_sessions_are_the_last_of_training(tmp_path):
    log = pd.DataFrame({"session": [n // 2 for n in range(100)], "item": list("ab") * 50})
    with cut_small(30):
        dataset = seqrec.prepare(log.assign(part=parts("t" * 80 + "x" * 20)), tmp_path, split_column="part")
    assert [baskets_of(dataset)[str(n)] for n in range(50)] == ["a b||"] * 38 + ["|a b|"] * 2 + ["||a b"] * 10
    assert dataset.manifest.split.first_test_events == 10


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"part": parts("txtttt"), "time": "123456"}, {}, "the user 'u'.*from train to validation to test"),
        ({"part": parts("tttttv")}, {}, "no test event"),
        ({"part": parts("tttttx"), "time": "111111"}, {"ties": "together"}, "no training.*--ties ordered"),
        ({"part": parts("tt?ttx")}, {}, r"row 3: the part '\?' is not train"),
        ({"part": parts("tttttx")}, {"split": "leave-one-out"}, "leave out --split"),
        ({"part": parts("tttttx"), "event": "vvvvvv"}, {"target_events": "b"}, "no event has the type 'b'"),
        ({"part": parts("tttttx")}, {"target_events": "b"}, "no event column"),
    ],
)
def test_what_cannot_be_split_so_is_refused(tmp_path, columns, options, message):
    with pytest.raises(SeqrecError, match=message):
        one_user(tmp_path, {"split_column": "part", **options}, **columns)


@pytest.mark.skipif(not DATA.is_dir(), reason="the public sets are not here")
def test_the_shops_logs(tmp_path):
    orders = seqrec.prepare(DATA / "logs/online_retail.csv.gz", tmp_path / "orders").manifest
    lines = pd.read_csv(DATA / "logs/online_retail.csv.gz", dtype={"InvoiceNo": str})
    bought = lines.dropna(subset="CustomerID").query("Quantity >= 0")
    assert (orders.events, orders.baskets) == (len(bought), len(bought.groupby(["CustomerID", "InvoiceNo"])))
    clicks = seqrec.prepare(
        DATA / "logs/diginetica.csv.gz", tmp_path / "clicks", split_column="part"
    ).manifest
    assert clicks.split.test_events - clicks.split.first_test_events == 60_858
