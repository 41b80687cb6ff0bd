import pytest
import torch

from seqrec.runtime import Runtime
from tests import reference
from tests.helpers import gradients, make_learner, one_batch, random_lists

ITEMS = 40
LISTS = random_lists(30, ITEMS, 1, 13)
VARIANTS = {
    "whole": {},
    "K=4": {"objectives.future.horizon": 4, "objectives.future.temperature": 1},
    "without L_FS": {"objectives.future.supervision": 0},
    "without uncertainty": {"objectives.future.uncertainty": False},
    "without L_FC": {"objectives.future.contrast": 0},
    "sasrec": {"objectives.future": None},
}


def means(terms):
    return {name: term.total.detach() / term.count for name, term in terms.items() if term.weight}


@pytest.mark.parametrize("changes", VARIANTS.values(), ids=VARIANTS)
def test_losses_and_gradients_equal_the_papers_procedure(changes, device):
    learner = make_learner(ITEMS, changes, Runtime(device))
    fast = means(learner.backward(one_batch(LISTS), 1)), gradients(learner)

    rows = reference.prefixes(LISTS, changes.get("objectives.future.horizon", 2), 12)
    terms, total = reference.losses(learner.network, *(tensor.to(device) for tensor in rows))
    total.backward()
    torch.testing.assert_close(fast, (terms, gradients(learner)), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    ("recipe", "task"),
    [("ufrec", "ranking"), ("s2pnm+uf", "ranking"), ("s2pnm", "rating"), ("biasedmf", "rating")],
)
@pytest.mark.parametrize("softmax", ["full", "sampled"])
@pytest.mark.parametrize("lists", [LISTS, [[1, 2, 3, 4]], [[1, 2]]], ids=["many", "one user", "no future"])
def test_the_workers_shares_add_up_to_the_global_batch(lists, softmax, recipe, task):
    changes = {"train.softmax": softmax, "train.negatives": 16, "task": task}
    alone = make_learner(ITEMS, changes, recipe=recipe)
    alone.backward(one_batch(lists, alone), 1)
    shares = []
    for rank in range(3):
        worker = make_learner(ITEMS, changes, Runtime(torch.device("cpu"), rank=rank, world=3), recipe)
        worker.backward(one_batch(lists, worker), 1)
        shares.append({name: weight.grad.to_dense() for name, weight in worker.network.named_parameters()})
    averaged = {name: sum(share[name] for share in shares) / 3 for name in shares[0]}
    torch.testing.assert_close(averaged, gradients(alone), rtol=1e-4, atol=1e-5)


def test_a_large_sample_gives_the_full_losses_entropy_and_gradients(device):
    results = []
    for changes in ({"train.softmax": "full"}, {"train.softmax": "sampled", "train.negatives": 400_000}):
        learner = make_learner(ITEMS, changes, Runtime(device))
        terms = learner.backward(one_batch(LISTS), 1)
        results.append(({name: term.total for name, term in terms.items()}, gradients(learner)))
    torch.testing.assert_close(*results, rtol=1e-3, atol=1e-4)


def test_bf16_gradients_point_the_same_way(device):
    found = []
    for precision in ("fp32", "bf16"):
        learner = make_learner(ITEMS, {"train.precision": precision}, Runtime(device))
        learner.backward(one_batch(LISTS), 1)
        found.append(torch.cat([grad.flatten() for grad in gradients(learner).values()]))
    assert 0 < (found[0] - found[1]).norm() < 0.05 * found[0].norm()


def test_a_step_reads_nothing_back_from_the_device():
    """Meta tensors have no values, so anything that would make the host wait for a GPU raises."""
    learner = make_learner(ITEMS, {"model.dropout": 0.5}, Runtime(torch.device("meta")))
    terms = learner.backward(one_batch(LISTS), 1)
    assert all(term.total.is_meta for term in terms.values())
    assert all(weight.grad.is_meta for weight in learner.network.parameters())
