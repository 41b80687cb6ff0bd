"""`seqrec data`, against a local server with small made-up files in the publishers' layouts."""

import gzip
import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from seqrec import SeqrecError, prepare_public
from tests.ingest.test_formats import zipped

MOVIELENS, AMAZON = "/datasets/movielens", "/public_datasets/data/amazon_2023"
RATINGS = "1::7::5::978300760\n2::7::3::978302109\n"
REVIEW = {"asin": "7", "overall": 5.0, "unixReviewTime": 1389312000, "reviewTime": "01 10, 2014"}
META = {"parent_asin": "7", "title": "Amélie", "store": "A, B", "categories": ["Film"], "average_rating": 4}


def movielens(**members):
    return zipped(**{f"../ml/{name.replace('_', '.')}": text for name, text in members.items()})


FILES = {
    f"{MOVIELENS}/ml-100k.zip": movielens(
        u_data=RATINGS.replace("::", "\t"),
        u_item=("7|Amélie|2001||url|0|1" + "|0" * 17 + "\n").encode("latin-1"),
        README="Terms",
    ),
    f"{MOVIELENS}/ml-1m.zip": movielens(
        ratings_dat=RATINGS, movies_dat="7::Amélie::Comedy\n".encode("latin-1"), README="Terms"
    ),
    f"{MOVIELENS}/ml-32m.zip": movielens(
        ratings_csv="userId,movieId,rating,timestamp\n" + RATINGS.replace("::", ","),
        movies_csv="movieId,title,genres\n7,Amélie,Drama\n",
        README_txt="Terms",
    ),
    f"{MOVIELENS}/ml-10m.zip": b"cut short",
    f"{MOVIELENS}/ml-20m.zip": b"not a zip",
    "/data/amazon/productGraph/categoryFiles/reviews_Beauty_5.json.gz": gzip.compress(
        "\n".join(json.dumps({"reviewerID": user, **REVIEW}) for user in "AB").encode()
    ),
    f"{AMAZON}/benchmark/5core/rating_only/Toys.csv.gz": gzip.compress(
        b"user_id,parent_asin,rating,timestamp\nA,7,5.0,1547589356557\nB,7,1.0,1547589356558\n"
    ),
    f"{AMAZON}/raw/meta_categories/meta_Toys.jsonl.gz": gzip.compress(json.dumps(META).encode()),
}


@pytest.fixture
def server(monkeypatch, tmp_path):
    """The options that send downloads to it, and the paths that it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            if (content := FILES.get(self.path)) is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("Content-Length", len(content) + (content == b"cut short"))
            self.end_headers()
            self.wfile.write(content)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as running:
        threading.Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield {"mirror": f"http://127.0.0.1:{running.server_port}", "downloads": "downloads"}, asked
        running.shutdown()


@pytest.mark.parametrize(
    ("name", "attributes", "publisher"),
    [
        ("ml-100k", ["genres=Action"], "GroupLens"),
        ("ml-1m", ["genres=Comedy"], "GroupLens"),
        ("ml-32m", ["genres=Drama"], "GroupLens"),
        ("amazon2014-Beauty", None, "McAuley"),
        ("amazon2023-Toys", ["store=A, B", "categories=Film"], "McAuley"),
    ],
)
def test_a_set_is_downloaded_once_and_prepared(server, tmp_path, caplog, name, attributes, publisher):
    options, asked = server
    dataset = prepare_public(name, **options)
    assert (dataset.path, dataset.manifest.users) == (tmp_path / "data" / name, 2)
    assert list(dataset.manifest.columns) == ["user", "item", "time", "rating"]
    found = [dataset.item_column(column)[0].as_py() for column in dataset.item_columns]
    assert found == (["Amélie", attributes] if attributes else [])
    assert publisher in caplog.text
    assert (tmp_path / "downloads" / name / "README").exists() == name.startswith("ml")
    asked.clear()
    assert (prepare_public(name, "bare", titles=False, **options).item_columns, asked) == ([], [])


@pytest.mark.parametrize(
    ("name", "message", "kept"),
    [
        ("ml-2m", "unknown public set 'ml-2m'; choose ml-100k", 0),
        ("amazon2014-../x", "unknown public set", 0),
        ("amazon2014-Beuty", "404.*check the set's name", 0),
        ("ml-10m", "ended 1 bytes early", 0),
        ("ml-20m", "not the published archive.*delete it", 1),
    ],
)
def test_a_failed_download_says_why(server, tmp_path, name, message, kept):
    with pytest.raises(SeqrecError, match=message):
        prepare_public(name, **server[0])
    assert sum(path.is_file() for path in tmp_path.rglob("*")) == kept
