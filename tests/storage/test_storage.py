"""S3 and the lease, against moto's server and a real disk."""

import io
import os
import platform
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from moto.moto_server.werkzeug_app import DomainDispatcherApplication

import seqrec
from seqrec import SeqrecError, storage
from seqrec.storage import lease, staging
from seqrec.storage import s3 as s3_module
from seqrec.storage.lease import LeaseLost, leased
from tests.helpers import QUICK
from tests.servers import Command, free_port, set_options


@pytest.fixture(params=["disk", "s3"])
def folder(request, tmp_path, monkeypatch):
    monkeypatch.setattr(lease, "PULSE_SECONDS", 0.1)
    return storage.resolve(f"{request.getfixturevalue('s3') if request.param == 's3' else tmp_path}/out")


@given(st.lists(st.text("ab =%é+#.", min_size=1).filter(lambda part: part.strip(".")), max_size=4))
def test_an_s3_path_keeps_its_text(parts):
    url = "/".join(["s3://bucket", *parts])
    assert str(storage.resolve(url + "/")) == url
    assert storage.resolve(url) / "x" == storage.resolve("x", storage.resolve(url))


@pytest.mark.parametrize(
    "url", ["s3://key:hunter2@bucket/run", "s3://bucket/run?secret_key=hunter2", "https://a:hunter2@host/run"]
)
def test_a_url_with_a_secret_is_refused_without_repeating_it(url):
    with pytest.raises(SeqrecError, match="s3://BUCKET/PATH") as raised:
        seqrec.load(url)
    assert "hunter2" not in str(raised.value)


def test_a_run_in_s3_equals_one_on_disk(shop_log, s3, s3_server, tmp_path):
    s3_server.put(f"{s3}/logs/my shop.csv", shop_log.read_bytes())
    local = seqrec.run(shop_log, tmp_path / "run", settings=QUICK)
    seqrec.run(f"{s3}/logs/my shop.csv", f"{s3}/runs/a b", settings=QUICK)
    remote, objects = seqrec.load(f"{s3}/runs/a b/"), s3_server.objects(s3)
    assert remote.metrics["test"] == local.metrics["test"] == seqrec.evaluate(remote)["test"]
    assert pq.read_table(io.BytesIO(objects["runs/a b/recommendations.parquet"])) == local.recommend()
    on_disk = {path.relative_to(local.path).as_posix() for path in local.path.rglob("*") if path.is_file()}
    assert objects.keys() == {"logs/my shop.csv"} | {f"runs/a b/{name}" for name in on_disk}
    assert not any(s3_server.secret.encode() in content for content in objects.values())

    with pytest.raises(SeqrecError, match="other settings"):
        seqrec.run(shop_log, remote, settings=QUICK, seed=1)
    with pytest.raises(SeqrecError, match="not a run's"):
        seqrec.run(shop_log, f"{s3}/logs", settings=QUICK)
    with pytest.raises(SeqrecError, match="something other than these results"):
        remote.write_recommendations(f"{s3}/logs/my shop.csv")
    assert s3_server.objects(s3) == objects
    assert (
        seqrec.train(remote.dataset, tmp_path / "mixed", model="popular").dataset.path == remote.dataset.path
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({}, "there is no bucket 'absent'"),
        ({"AWS_ENDPOINT_URL": "closed"}, "does not answer"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "no AWS credentials"),
        ({"AWS_ENDPOINT_URL": "key:hunter2@127.0.0.1:9"}, "^AWS_ENDPOINT_URL must be like [^2]*$"),
        ({"AWS_PROFILE": "nobody"}, "nobody"),
    ],
)
def test_an_unusable_bucket_is_named_before_the_log_is_read(
    changes, message, s3, monkeypatch, tmp_path, request
):
    for name, value in (changes | {"HOME": str(tmp_path)}).items():
        monkeypatch.setenv(name, f"http://127.0.0.1:{free_port()}" if value == "closed" else value)
    s3_module._connection.cache_clear()
    request.addfinalizer(s3_module._connection.cache_clear)
    with pytest.raises(SeqrecError, match=message):
        seqrec.run(tmp_path / "no such log.csv", "s3://absent/run")


def test_a_profile_that_assumes_a_role_signs_every_request(s3, monkeypatch, tmp_path, request):
    (tmp_path / "config").write_text(
        "[profile base]\naws_access_key_id = base\naws_secret_access_key = base\n"
        "[profile role]\nrole_arn = arn:aws:iam::123456789012:role/seqrec\nsource_profile = base\n"
    )
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_PROFILE", "role")
    s3_module._connection.cache_clear()
    request.addfinalizer(s3_module._connection.cache_clear)
    serve, keys = DomainDispatcherApplication.__call__, []

    def spy(application, environ, respond):
        if environ["PATH_INFO"].startswith(s3.removeprefix("s3:/")):
            keys.append(environ.get("HTTP_AUTHORIZATION", ""))
        return serve(application, environ, respond)

    monkeypatch.setattr(DomainDispatcherApplication, "__call__", spy)
    storage.write_json(storage.resolve(f"{s3}/a.json"), 1)
    assert keys and all("Credential=ASIA" in key for key in keys)


def test_nothing_is_written_where_ray_would_delete_it(shop_log, shop_run, tmp_path):
    folder = tmp_path / "session/runtime_resources/working_dir_files/_ray_pkg_1"
    with pytest.raises(SeqrecError, match="which Ray deletes"):
        seqrec.prepare(shop_log, folder / "data")
    with pytest.raises(SeqrecError, match="which Ray deletes"):
        shop_run.write_recommendations(folder / "lists.csv")


def test_a_half_uploaded_dataset_is_not_taken_for_whole_and_is_made_again(shop_log, shop, s3, monkeypatch):
    copy_file = staging.copy_file

    def fail_at_the_manifest(source, target):
        if target.name == storage.MANIFEST:
            raise KeyboardInterrupt
        copy_file(source, target)

    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(staging, "copy_file", fail_at_the_manifest)
        seqrec.prepare(shop_log, f"{s3}/data")
    with pytest.raises(SeqrecError, match="not a finished dataset"):
        seqrec.train(f"{s3}/data", f"{s3}/run")
    assert seqrec.prepare(shop_log, f"{s3}/data", split="leave-one-out").hash == shop.hash


def pending_uploads(s3_server, s3):
    found = s3_server.client.list_multipart_uploads(Bucket=s3.removeprefix("s3://"))
    return {upload["Key"] for upload in found.get("Uploads", [])}


def test_the_parts_of_killed_uploads_are_freed_by_the_next_writer(shop_log, s3, s3_server, monkeypatch):
    others = {"data-2/items.parquet", "run.csv", "lists.parquet.old"}
    for key in {"data/items.parquet", "run/checkpoints/stage-1", "lists.parquet"} | others:
        s3_server.client.create_multipart_upload(Bucket=s3.removeprefix("s3://"), Key=key)
    seqrec.train(seqrec.prepare(shop_log, f"{s3}/data"), f"{s3}/run", model="popular", report=False)
    for patience, left in ((10**10, {"lists.parquet"}), (1, set())):  # moto dates every upload 2010
        monkeypatch.setattr(staging, "ABANDONED_SECONDS", patience)
        with storage.staged(storage.resolve(f"{s3}/lists.parquet")) as scratch:
            scratch.write_bytes(bytes(s3_module.PART_BYTES + 1))
        assert pending_uploads(s3_server, s3) == others | left


def half_write(target, machine):
    """Leave what a `kill -9` in the middle of writing does."""
    code = f"""
import os, pathlib, platform
from seqrec import storage
platform.node = lambda: {machine!r}
with storage.staged(pathlib.Path({str(target)!r})) as scratch:
    scratch.write_text("half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == -9


def test_what_a_killed_writer_left_is_removed_by_the_next_beside_it(tmp_path):
    half_write(tmp_path / "monday.csv", platform.node())
    half_write(tmp_path / "elsewhere.csv", "another machine")
    with storage.staged(tmp_path / "slow.csv") as slow:
        slow.write_text("whole")
        storage.write_json(tmp_path / "a.json", 1)
        assert {file.name for file in tmp_path.rglob("*.csv")} == {"elsewhere.csv", "slow.csv"}
        for folder in tmp_path.glob(".partial-*"):
            os.utime(folder, (0, 0))
        storage.write_json(tmp_path / "a.json", 2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.json", "slow.csv"]
    assert (tmp_path / "slow.csv").read_text() == "whole"


def test_a_staged_folder_is_as_readable_as_any_other(tmp_path):
    with storage.staged(tmp_path / "staged") as scratch:
        scratch.mkdir()
    (tmp_path / "plain").mkdir()
    assert (tmp_path / "staged").stat().st_mode == (tmp_path / "plain").stat().st_mode


def test_training_outlasts_an_outage(shop, s3, s3_server, tmp_path):
    settings = QUICK | {"train.epochs": 10}
    with Command.seqrec("train", shop.path, f"--out={s3}/run", *set_options(settings)) as command:
        command.says("epoch   1")
        with s3_server.away():
            unbroken = seqrec.train(shop, tmp_path / "run", settings=settings)
            time.sleep(2)
            assert "epoch  10" not in command.output
        command.ends()
    assert seqrec.load(f"{s3}/run").metrics["epochs"][-1]["loss"] == unbroken.metrics["epochs"][-1]["loss"]


def test_a_live_holder_is_refused_and_keeps_its_lease(folder):
    with leased(folder) as first:
        with pytest.raises(SeqrecError, match="another seqrec command is writing"), leased(folder):
            pass
        first.check()
    with leased(folder) as second:
        second.check()
    assert not storage.listing(folder)


def test_a_silent_holder_is_waited_out_and_then_may_not_write(folder, monkeypatch):
    monkeypatch.setattr(lease, "LEASE_SECONDS", 1)
    monkeypatch.setattr(lease, "PULSE_SECONDS", 1000)
    with leased(folder) as frozen:
        started = time.monotonic()
        with leased(folder) as successor:
            assert time.monotonic() - started > 0.9
            with pytest.raises(LeaseLost):
                frozen.check()
            successor.check()


def test_of_many_that_start_together_one_writes_at_a_time(folder):
    gate, inside, overlaps = threading.Barrier(5), [], []

    def write(number):
        gate.wait()
        try:
            with leased(folder):
                inside.append(number)
                time.sleep(0.3)
                overlaps.append(len(inside))
                inside.remove(number)
        except SeqrecError:
            pass

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(write, range(5)))
    assert set(overlaps) == {1}


def test_a_run_that_has_lost_its_lease_stops_and_deletes_nothing(shop, tmp_path):
    with Command.seqrec(
        "train", shop.path, "--out", tmp_path, *set_options(QUICK | {"train.epochs": 99})
    ) as old:
        old.says("epoch   1")
        old.process.suspend()
        for path in tmp_path.glob(".lease-*"):
            os.utime(path, (0, 0))
        with leased(tmp_path):
            old.process.resume()
            assert "has taken over" in old.ends(2)
    assert (tmp_path / "config.yaml").exists() and list(tmp_path.glob("checkpoints/stage-1-*"))
