import os

import pytest
import torch
from hypothesis import settings

import seqrec
from tests.helpers import QUICK

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")
torch.set_num_threads(1)  # the tensors are tiny
os.environ["OMP_NUM_THREADS"] = "1"


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def shop_log(tmp_path_factory):
    from seqrec.data.synthetic import write_shop_log

    path = tmp_path_factory.mktemp("shop") / "shop.csv"
    write_shop_log(path, users=601)
    return path


@pytest.fixture(scope="session")
def shop(shop_log):
    return seqrec.prepare(shop_log, shop_log.with_name("dataset"))


@pytest.fixture(scope="session")
def shop_run(shop_log):
    settings = QUICK | {"train.epochs": 25, "model.dropout": 0.2, "train.learning_rate": 0.01}
    return seqrec.run(shop_log, shop_log.with_name("run"), settings=settings)
