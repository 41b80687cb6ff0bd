import copy

import pytest
import torch

from seqrec.config import TrainConfig
from seqrec.models.counting.popular import Popular
from seqrec.runtime import Runtime
from seqrec.training.averaging import Average
from seqrec.training.optimizer import DenseAdamW, SparseAdamW
from tests.helpers import CPU


def test_dense_updates_equal_torchs_adamw(device):
    torch.manual_seed(0)
    ours = torch.nn.Linear(4, 3).to(device)
    theirs = copy.deepcopy(ours)
    optimizer = DenseAdamW(list(ours.parameters()), TrainConfig(weight_decay=0.3))
    groups = [{"params": [theirs.weight], "weight_decay": 0.3}, {"params": [theirs.bias], "weight_decay": 0}]
    plain = torch.optim.AdamW(groups, lr=0.05)
    for number in range(1, 9):
        x = torch.randn(5, 4).to(device)
        plain.zero_grad()
        for layer in (ours, theirs):
            layer(x).square().sum().backward()
        optimizer.step(number, 0.05)
        plain.step()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())


def test_sparse_updates_equal_dense_ones_without_momentum(device):
    torch.manual_seed(0)
    ours = torch.nn.Parameter(torch.randn(20, 1).to(device))
    theirs = copy.deepcopy(ours)
    optimizer = SparseAdamW(ours, TrainConfig(weight_decay=0.3), Runtime(CPU))
    plain = torch.optim.AdamW([theirs], lr=0.05, weight_decay=0.3, betas=(0.0, 0.999))
    for number in range(1, 31):
        rows = (torch.randint(20, (4,)) if number < 30 else torch.arange(20)).to(device)
        pull, before = torch.randn(len(rows), 1).to(device), ours.detach().clone()
        plain.zero_grad()
        for table in (ours, theirs):
            (torch.nn.functional.embedding(rows, table, sparse=table is ours) * pull).sum().backward()
        optimizer.step(number, 0.05)
        plain.step()
        assert (ours != before).nonzero()[:, 0].equal(rows.unique())
    torch.testing.assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("span", "expected"), [(1, 500.5), (0.25, 800.5), (0, 1000)])
@pytest.mark.parametrize("interval", [1, 7])
def test_the_average_of_a_rising_weight_lags_by_its_span(span, expected, interval):
    model = Popular(torch.zeros(1))
    average = Average(model, span)
    average.interval = interval
    for step in range(1, 1001):
        model.items.weight.fill_(step)
        average.update(model, step)
    average.flush(model, 1000)
    assert average.model.items.weight.item() == pytest.approx(expected, abs=interval / 2)


def test_the_rate_decays_by_whole_periods():
    schedule = TrainConfig(learning_rate=1, decay=0.9, decay_epochs=5)
    assert [schedule.rate(epoch) for epoch in (1, 5, 6, 10, 11)] == pytest.approx([1, 1, 0.9, 0.9, 0.81])
