import os
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import torch
from hypothesis import settings

import seqrec
from tests.helpers import QUICK, quick

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tensors are tiny
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["HF_HUB_OFFLINE"] = "1"  # `make text-model` fetches the one model that a test loads.
SHARED_RAY = ExitStack()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Under `make test`, one process takes the tests that start Ray, which suffer from each other.

    They last longest, so they go first. Those that share a Ray go side by side.
    """
    for item in items:
        if item.get_closest_marker("ray") and not item.get_closest_marker("xdist_group"):
            item.add_marker(pytest.mark.xdist_group("ray"))
    items.sort(key=lambda item: "shared_ray" not in item.fixturenames)
    items.sort(key=lambda item: ("ray",) not in [mark.args for mark in item.iter_markers("xdist_group")])


@pytest.hookimpl(wrapper=True)
def pytest_runtest_teardown(nextitem):
    try:
        return (yield)
    finally:
        if nextitem is None or "shared_ray" not in nextitem.fixturenames:
            SHARED_RAY.close()


@pytest.fixture
def shared_ray():
    """A private Ray that lasts while the next test wants it too. Ask for it with `usefixtures`."""
    from seqrec.distributed.cluster import connect, environment

    SHARED_RAY.enter_context(environment(PYTHONPATH=str(Path(__file__).parents[1])))
    SHARED_RAY.enter_context(connect("local", cpus=3, gpus=0))


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def s3_server():
    from tests.servers import S3Server

    with S3Server() as server:
        yield server


@pytest.fixture
def s3(s3_server, monkeypatch):
    """The URL of an empty bucket, with the environment set to reach it."""
    for name, value in s3_server.environment.items():
        monkeypatch.setenv(name, value)
    return s3_server.new_bucket()


@pytest.fixture(scope="session")
def shop_log(tmp_path_factory):
    from seqrec.data.synthetic import write_shop_log

    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    write_shop_log(path, users=601)
    return path


@pytest.fixture(scope="session")
def shop(shop_log):
    return seqrec.prepare(shop_log, shop_log.with_name("dataset"), split="leave-one-out")


@pytest.fixture(scope="session")
def shop_run(shop_log):
    settings = QUICK | {"train.epochs": 25, "model.dropout": 0.2, "train.learning_rate": 0.01}
    return seqrec.run(
        shop_log, shop_log.with_name("run"), settings=settings, split="leave-one-out", refit=False
    )


@pytest.fixture(scope="session")
def rated_log():
    """Synthetic ratings: an item's quality plus a mood of the user's, which flips once in their history."""
    rng = np.random.default_rng(0)
    quality, rows = rng.normal(0, 0.5, 60), []
    for user in range(301):
        times, mood, flip = (
            np.sort(rng.integers(0, 300, 16) + rng.integers(700)),
            rng.choice([-1, 1]),
            rng.integers(16),
        )
        for t, item in enumerate(rng.choice(60, 16, replace=False)):
            rating = np.clip(
                round(3 + quality[item] + (mood if t < flip else -mood) + rng.normal(0, 0.3)), 1, 5
            )
            rows.append(
                {"user": f"u{user}", "item": f"i{item}", "rating": float(rating), "time": int(times[t])}
            )
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="session")
def rated_run(rated_log, tmp_path_factory):
    out, settings = (
        tmp_path_factory.mktemp("rated") / "run",
        quick("s2pnm") | {"train.epochs": 25, "train.batch_targets": 256},
    )
    return seqrec.run(rated_log, out, model="s2pnm", task="rating", settings=settings, refit=False)
