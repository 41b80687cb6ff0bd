import csv
import subprocess
import sys
from collections import Counter, defaultdict
from itertools import pairwise

from seqrec.data.synthetic import write_shop_log
from seqrec.ingest.columns import Reading
from seqrec.ingest.log import read_sequences
from seqrec.ingest.options import LogOptions


def test_the_seed_decides_the_log(tmp_path):
    subprocess.run([sys.executable, "-m", "seqrec.data.synthetic", tmp_path / "command.csv"], check=True)
    write_shop_log(tmp_path / "same.csv")
    write_shop_log(tmp_path / "other.csv", seed=1)
    assert (tmp_path / "command.csv").read_bytes() == (tmp_path / "same.csv").read_bytes()
    assert (tmp_path / "other.csv").read_bytes() != (tmp_path / "same.csv").read_bytes()

    rows = list(csv.DictReader((tmp_path / "same.csv").read_text().splitlines()))
    assert list(rows[0]) == ["customer", "product", "time"]
    assert len({row["customer"] for row in rows}) == 2001
    assert len({row["product"] for row in rows}) == 216


def test_the_previous_purchase_predicts_far_better_than_popularity(tmp_path):
    write_shop_log(tmp_path / "shop.csv")
    tables = read_sequences(tmp_path / "shop.csv", Reading(LogOptions()))
    histories = [items for table in tables for items in table["item_ids"].to_pylist()]
    popular = Counter(item for items in histories for item in items[:-1])
    following = defaultdict(Counter)
    for items in histories:
        for item, after in pairwise(items[:-1]):
            following[item][after] += 1

    def hit_rate(counts_for):
        hits = [items[-1] in dict(counts_for(items[-2]).most_common(10)) for items in histories]
        return sum(hits) / len(hits)

    assert hit_rate(lambda _: popular) < 0.15
    assert 0.45 < hit_rate(following.__getitem__) < 0.8
