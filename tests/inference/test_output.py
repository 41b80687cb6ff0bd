import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from seqrec.inference.output import write_tables

HARMLESS = ["-5", "+4917012345", "-1.5", "-2,50", "+1e-3", "-", "a=b", "'quoted", "007"]
FORMULAS = [
    "=1+1",
    "+A1",
    "-2+3",
    "@SUM(A1)",
    "\t=1",
    "\r=1",
    " =1",
    "=\n1",
    "-5\n+A1",
    "-5+cmd|' /c calc'!A0",
]


def ids_in(file):
    with file.open(newline="") as lines:
        return [row["item_id"] for row in csv.DictReader(lines)]


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string()])
def test_csv_changes_only_formulas_and_says_how_many(kind, tmp_path, caplog):
    harmless = pa.table({"item_id": pa.array(HARMLESS, kind)})
    write_tables([harmless], tmp_path / "a.csv")
    assert ids_in(tmp_path / "a.csv") == HARMLESS and "apostrophe" not in caplog.text

    formulas = pa.table({"item_id": pa.array([*FORMULAS, None], kind)})
    write_tables([formulas, harmless, formulas], tmp_path / "a.csv")
    guarded = [f"'{text}" for text in FORMULAS]
    assert ids_in(tmp_path / "a.csv") == guarded + HARMLESS + guarded
    assert "10 distinct value(s) of item_id" in caplog.text and "ends in .parquet" in caplog.text


def test_parquet_changes_nothing(tmp_path):
    write_tables([table := pa.table({"item_id": FORMULAS})], tmp_path / "a.parquet")
    assert pq.read_table(tmp_path / "a.parquet") == table
