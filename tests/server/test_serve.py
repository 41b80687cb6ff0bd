"""The HTTP server. Its two sides run in this process, but in the last test, which starts `seqrec serve`."""

import asyncio
import http.client
import json
import re
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress

import psutil
import pyarrow as pa
import pytest

import seqrec
from seqrec.artifacts.manifests import PublicationManifest
from seqrec.errors import SeqrecError
from seqrec.inference.requests import Recommend, Similar
from seqrec.server import service
from seqrec.server.http import Front, bound_socket
from seqrec.server.options import ServeOptions
from seqrec.server.service import Served, Service
from tests.helpers import QUICK, blocks
from tests.models.test_contract import planted_items, planted_log
from tests.servers import Command, until

pytestmark = pytest.mark.xdist_group("ray")


def call(port, path, body=None, **options):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=100)) as connection:
        content = json.dumps(body) if isinstance(body, dict | list) else body
        connection.request("GET" if body is None else "POST", path, content, **options)
        response = connection.getresponse()
        assert response.headers["content-type"] == "application/json"
        return response.status, json.load(response)


class InProcess:
    """A backend that records its batches, and holds them back while `open` is clear."""

    def __init__(self, run):
        self.service, self.batches, self.open = Service(run.path, run.path), [], threading.Event()
        self.open.set()

    async def answer(self, requests):
        self.batches.append(len(requests))
        while not self.open.is_set():
            await asyncio.sleep(0.01)
        return self.service.answer(requests)

    async def status(self):
        return self.service.status


@contextmanager
def serving(backend, **options):
    options = ServeOptions(port=0, **options)
    server = Front(backend, options).server()
    with bound_socket(options) as listener:
        (thread := threading.Thread(target=server.run, args=([listener],))).start()
        try:
            yield listener.getsockname()[1]
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """With titles and attributes, and a model that reads times."""
    folder, items = tmp_path_factory.mktemp("served"), planted_items().drop("vector")
    items = items.append_column("title", pa.array([f"The {item}" for item in items["item_id"].to_pylist()]))
    dataset = seqrec.prepare(planted_log(), folder / "dataset", items=items, split="leave-one-out")
    settings = {key: value for key, value in QUICK.items() if key != "model.inner"} | {"model.times": "query"}
    return seqrec.train(dataset, folder / "run", model="hstu", settings=settings)


@pytest.fixture(scope="module")
def other_run(tmp_path_factory):
    """With its dataset inside it."""
    folder = tmp_path_factory.mktemp("other") / "run"
    return seqrec.run(planted_log(), folder, model="popular", refit=False, report=False)


@pytest.fixture(scope="module")
def port(run):
    with serving(InProcess(run), max_body=2000, max_history=20, max_k=30) as port:
        yield port


def assert_same(answer, table):
    expected = table.drop(
        [name for name in ("user_id", "similar_to", "fallback") if name in table.schema.names]
    )
    assert answer["items"] == [
        row | {"score": pytest.approx(row["score"], abs=1e-4)} for row in expected.to_pylist()
    ]
    if "fallback" in table.schema.names:
        assert {answer["fallback"]} == set(table["fallback"].to_pylist())


TIMES = ["2021-01-01T10:00:00Z", 1_650_000_000]
REQUESTS = [
    {"history": ["i1", "i2"]},
    {"history": ["i30", "new", "i31"]},
    {"history": ["i1", "i2"], "times": TIMES},
    {"history": ["i1", "i2"], "times": TIMES, "at": "2030-01-01"},
    {"history": ["i1", "i2"], "k": 3, "seen": "keep", "exact": True},
    {"history": ["i1", "i2"], "seen": "drop", "allow": ["i1", "i20", "i21"], "deny": ["i20"]},
    {"history": ["i1"], "where": {"category": ["c1", "c2"]}, "where_not": {"brand": "b1"}},
    {"history": []},
    {"history": ["new"]},
    {"user": "u7"},
    {"user": " u8 "},
    {"user": "a stranger"},
]


def test_the_lists_are_those_of_the_run(run, port):
    for request in REQUESTS:
        status, answer = call(port, "/recommend", request)
        assert (status, answer["model"]) == (200, "run")
        assert_same(answer, run.recommend(**request))
    similar = call(port, "/similar", {"item": "i3", "k": 4, "where": {"category": "c1"}})[1]
    assert_same(similar, run.similar("i3", k=4, where={"category": "c1"}))
    assert similar["items"][0]["title"].startswith("The i")


@pytest.mark.parametrize(("path", "request_"), [("/recommend", {"user": "u7"}), ("/similar", {"item": "i3"})])
def test_a_filter_on_a_value_that_has_gone_is_answered_with_a_warning(port, path, request_):
    plain = call(port, path, request_ | {"where_not": {"brand": "b1"}})[1]
    status, answer = call(port, path, request_ | {"where_not": {"brand": ["b1", "gone"]}})
    assert "brand='gone'" in answer.pop("warnings")[0] and (status, answer) == (200, plain)
    status, answer = call(port, path, request_ | {"where": {"brand": "gone"}})
    assert (status, answer["items"]) == (200, []) and "lists are empty" in answer["warnings"][1]


def test_a_batch_answers_each_request_as_if_alone(run):
    too_early = {"history": ["i1"], "times": ["2031-01-01"], "at": "2030-01-01"}
    requests = [Recommend.parse(request) for request in [*REQUESTS, too_early]]
    requests += [Similar(item=item) for item in ("i3", "i4", " i3 ", "new")]
    *lists, early, three, four, again, unknown = Served(run.path).answer(requests)
    for request, reply in zip(REQUESTS, lists, strict=True):
        assert_same(json.loads(reply.body), run.recommend(**request))
    assert (early.status, unknown.status, three) == (400, 400, again)
    assert_same(json.loads(four.body), run.similar("i4"))


def test_ratings_and_the_users_own_vector_count(rated_run):
    rated = {"history": ["i1", "i2"], "ratings": [5, None]}
    requests = [rated, {"user": "u3"}, rated | {"user": "u3"}]
    typed, stored, both = (
        json.loads(reply.body)
        for reply in Served(rated_run.path).answer(list(map(Recommend.parse, requests)))
    )
    assert_same(typed, rated_run.recommend(**rated))
    assert_same(stored, rated_run.recommend(user="u3"))
    log = pa.table({"user": ["u3", "u3"], "item": ["i1", "i2"], "rating": [5.0, None], "time": [1, 2]})
    assert_same(both, rated_run.recommend(log=log))


def test_a_model_without_its_dataset_serves_histories_only(run):
    by_history, by_user = Served(run.model_folder).answer([Recommend(history=["i1"]), Recommend(user="u7")])
    assert (by_history.status, by_user.status) == (200, 400)
    assert b"send the user's history" in by_user.body


def test_a_run_whose_dataset_is_damaged_is_refused(other_run, tmp_path):
    run = other_run.save(tmp_path / "run")
    run.dataset.shards[-1].write_bytes(b"junk")
    with pytest.raises(SeqrecError, match="cannot read"):
        Served(run.path)


@pytest.mark.parametrize(
    ("path", "body", "status", "message"),
    [
        ("/recommend", "history=i1", 400, "not JSON"),
        ("/recommend", b"\xff{}", 400, "not JSON"),
        ("/recommend", "[" * 1900, 400, "not JSON"),
        ("/recommend", ["i1"], 400, "JSON object"),
        ("/recommend", {}, 400, "give a history"),
        ("/recommend", {"history": "i1"}, 400, "'history'"),
        ("/recommend", {"history": ["i1", None]}, 400, "'history.1'"),
        ("/recommend", {"history": [True]}, 400, "True is no id"),
        ("/recommend", {"history": [], "deny": ["half \ud83d"]}, 400, "'deny.0'"),
        ("/recommend", {"histroy": []}, 400, "unknown field 'histroy'"),
        ("/recommend", {"history": [], "allow": "items.txt"}, 400, "'allow'"),
        ("/recommend", {"history": ["i1"], "ratings": [float("inf")]}, 400, "'ratings.0'"),
        ("/recommend", {"history": ["i1"], "at": "2030-01-01"}, 400, "needs the times"),
        ("/recommend", {"history": [], "where": {"colour": "red"}}, 400, "no item has the attribute"),
        ("/recommend", {"history": ["i1"] * 21}, 400, "over 20 events"),
        ("/recommend", {"history": [], "k": 31}, 400, "over 30"),
        ("/recommend", {"history": [], "k": 0}, 400, "'k'"),
        ("/recommend", " " * 2001, 413, "2,000 bytes"),
        ("/recommend", (b" " * 1500, b" " * 1500), 413, "2,000 bytes"),
        ("/similar", {"item": "new"}, 400, "does not know"),
        ("/recommend", None, 405, "POST /recommend"),
        ("/", None, 404, "GET /health"),
        ("/docs", None, 404, "GET /health"),
        ("/redoc", None, 404, "GET /health"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_a_message(port, path, body, status, message):
    found, answer = call(port, path, body)
    assert found == status and message in answer["error"]


def test_waiting_requests_are_batched_and_a_full_queue_refuses(run):
    backend, request = InProcess(run), {"history": ["i1"]}
    backend.open.clear()
    with serving(backend, max_queue=5, max_batch=3, timeout=60) as port, ThreadPoolExecutor(6) as pool:
        calls = [pool.submit(call, port, "/recommend", request)]
        until(lambda: backend.batches)
        calls += [pool.submit(call, port, "/recommend", request) for _ in range(5)]
        until(lambda: call(port, "/health")[1]["waiting"] == 5)
        assert call(port, "/recommend", request) == (
            503,
            {"error": "5 requests are waiting already; try again"},
        )
        backend.open.set()
        assert [done.result()[0] for done in calls] == [200] * 6
    assert backend.batches == [1, 3, 2]


def test_nothing_waits_for_ever_and_a_failure_is_only_logged(run, monkeypatch, caplog):
    backend = InProcess(run)
    backend.open.clear()
    with serving(backend, timeout=0.5) as port:
        assert call(port, "/recommend", "{", headers={"content-length": "9"})[0] == 408
        assert call(port, "/recommend", {"history": []})[0] == 503
    backend.open.set()
    monkeypatch.setattr(backend.service.served.run.bundle.ranker.model, "encode", lambda _: 1 / 0)
    monkeypatch.setattr("seqrec.server.http.logger.propagate", True)
    with serving(backend) as port:
        status, answer = call(port, "/recommend", {"history": ["i1"]})
    assert status == 500 and "Zero" not in answer["error"] and "ZeroDivisionError" in caplog.text


def test_mistakes_are_reported_before_ray_starts(run, port, tmp_path):
    with pytest.raises(SeqrecError, match=f"port {port} of 127.0.0.1 .*in use.*--port"):
        seqrec.serve(run, port=port)
    with pytest.raises(SeqrecError, match="no such folder"):
        seqrec.serve(tmp_path / "absent")
    with pytest.raises(SeqrecError, match="holds a dataset"):
        seqrec.serve(run.dataset)


@pytest.fixture
def publish(run, other_run, tmp_path):
    """Of the versions, `bad` is damaged."""
    for name, source in {"old": run, "new": other_run, "bad": run}.items():
        shutil.copytree(source, tmp_path / "versions" / name)
    (tmp_path / "versions/bad/model/items.json").write_text("[]")
    return lambda name: PublicationManifest(current=f"versions/{name}").write(tmp_path)


def test_only_a_sound_model_is_taken_up(publish, tmp_path, monkeypatch):
    publish("bad")
    assert Service(tmp_path, tmp_path / "versions/bad").status.model is None
    following = Service(tmp_path, tmp_path / "versions/old")
    assert following.status.model == "old" and "damaged" in following.status.refused
    for name in ("new", "old"):
        publish(name)
        following.refresh()
        assert following.status == (name, None)
    (tmp_path / "manifest.json").write_text("{")
    following.refresh()
    assert following.status.model == "old" and "damaged" in following.status.refused

    publish("bad")
    shutil.copy(tmp_path / "versions/old/model/items.json", tmp_path / "versions/bad/model")
    following.refresh()
    assert following.status.model == "old"
    later = service.time.monotonic() + service.RETRY_SECONDS
    monkeypatch.setattr(service.time, "monotonic", lambda: later)
    following.refresh()
    assert following.status == ("bad", None)


@pytest.mark.ray
def test_the_command_drops_no_request_through_new_models_a_lost_replica_and_sigterm(run, publish, tmp_path):
    publish("old")
    with Command.seqrec("serve", tmp_path, "--port=0", "--poll=0.2", "--timeout=90") as server:
        server.says("Serving old at")
        port = int(re.search(r"http://127.0.0.1:(\d+)", server.output)[1])
        (example,) = (block for block in blocks("serving.md", "python") if "urlopen" in block)
        exec(example.replace("8000", str(port)), names := {"history": ["i1", "i2"]})
        assert_same(names["answer"], run.recommend(["i1", "i2"], k=5))

        family = [server.process, *server.process.children(recursive=True)]
        ports = [c.laddr for member in family for c in member.net_connections() if c.status == "LISTEN"]
        assert len(ports) > 3 and all(address.ip.endswith("127.0.0.1") for address in ports)

        answers, stop = [], threading.Event()

        def ask():
            while not stop.wait(0.02):
                status, answer = call(port, "/recommend", {"history": ["i1"]})
                answers.append((status, answer.get("model")))

        with ThreadPoolExecutor(2) as pool:
            clients = [pool.submit(ask) for _ in range(2)]
            try:
                until(lambda: answers)
                publish("bad")
                server.says("items.json does not match")
                assert call(port, "/health")[1]["model"] == "old"
                (replica,) = (member for member in family if "ServeReplica" in member.cmdline()[0])
                replica.kill()
                asked = len(answers)
                until(lambda: len(answers) > asked + 4)
                family += server.process.children(recursive=True)
                publish("new")
                server.says("Now serving new")
                until(lambda: answers[-1] == (200, "new"))
            finally:
                stop.set()
        assert [client.exception() for client in clients] == [None, None]
        assert set(answers) == {(200, "old"), (200, "new")}

        with socket.create_connection(("127.0.0.1", port)) as unfinished:
            unfinished.sendall(b'POST /recommend HTTP/1.1\r\nHost: a\r\nContent-Length: 14\r\n\r\n{"history"')
            assert call(port, "/health")[0] == 200
            server.process.send_signal(signal.SIGTERM)
            until(
                lambda: (
                    port
                    not in [c.laddr.port for c in server.process.net_connections() if c.status == "LISTEN"]
                )
            )
            unfinished.sendall(b":[]}")
            assert unfinished.recv(12) == b"HTTP/1.1 200"
        assert server.ends(143).endswith("Now serving new\n") and "Traceback" not in server.output
    for member in family:
        with suppress(psutil.NoSuchProcess):
            assert member.status() == psutil.STATUS_ZOMBIE
