import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from seqrec.data.batch import Batch
from seqrec.models.layers.dropout import Dropout
from tests import reference
from tests.helpers import make_learner, ragged

MODEL = make_learner(30).network.model
LISTS = st.lists(st.lists(st.integers(0, 29), min_size=1, max_size=12), min_size=1, max_size=12)


def states(lists, model=MODEL):
    histories = ragged(lists)
    return model.encode(Batch.runs(histories, 1, histories.lengths))


@given(LISTS)
def test_a_history_has_the_same_states_packed_as_alone(lists):
    alone = [reference.encode(MODEL, torch.tensor([items]))[0] for items in lists]
    torch.testing.assert_close(states(lists), torch.cat(alone), rtol=1e-4, atol=1e-5)


@given(LISTS, st.data())
def test_a_later_event_changes_no_earlier_state_and_no_other_history(lists, data):
    position = data.draw(st.integers(0, len(lists[0]) - 1))
    changed = [list(items) for items in lists]
    changed[0][position] = (changed[0][position] + 1) % 30
    moved = (states(lists) != states(changed)).any(1).nonzero().flatten().tolist()
    assert moved == list(range(position, len(lists[0])))


def test_attention_with_dropout_is_the_same_attention(monkeypatch):
    lists = [[1, 2, 3, 4, 5], [6, 7], [8, 9, 1]]
    model = make_learner(30, {"model.dropout": 0.5}).network.model
    monkeypatch.setattr(Dropout, "forward", lambda _, x: x)
    torch.testing.assert_close(states(lists, model.train()), states(lists, model.eval()))


@pytest.mark.parametrize("rate", [0.1, 0.5, 0.9])
def test_dropout_drops_its_share_in_every_column_and_keeps_the_mean(rate, device):
    torch.manual_seed(0)
    ones = torch.ones(40_001, 8, device=device)
    dropped = Dropout(rate)(ones)
    assert (dropped == 0).float().mean(0).tolist() == pytest.approx([rate] * 8, abs=0.012)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)
    assert Dropout(rate).eval()(ones).equal(ones)
