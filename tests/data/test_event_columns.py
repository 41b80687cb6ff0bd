"""Every declared column goes from a log to a batch, and a request gives the same values."""

import numpy as np
import pytest

import seqrec
from seqrec.data.epochs import Dealer, batches
from seqrec.data.histories import EVENT_COLUMNS, TIME, Histories
from seqrec.data.shards import read_training
from seqrec.inference.options import Audience
from seqrec.inference.requests import TypedEvents

VALUES = {
    column: [1_700_000_000 * (column is TIME) + 10 * place + event for event in range(1, 5)]
    for place, column in enumerate(EVENT_COLUMNS.values())
}


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """One user's history, from a log that has the newest event first."""
    folder = tmp_path_factory.mktemp("columns")
    rows = [["u", *map(str, values)] for values in zip(*VALUES.values(), strict=True)]
    header = ["user", *(column.role for column in VALUES)]
    (folder / "log.csv").write_text("\n".join(map(",".join, [header, *rows[::-1]])))
    dataset = seqrec.prepare(folder / "log.csv", folder / "data", split="leave-one-out")
    return read_training(dataset.shards, held_out_too=True)


@pytest.mark.parametrize("name", EVENT_COLUMNS)
def test_a_batch_and_a_request_carry_the_logs_values(stored, name):
    asked = Audience.parse({column.asked: values for column, values in VALUES.items()})
    typed = TypedEvents.parse(asked.model_dump(exclude_none=True)).histories([0, 1, 2, 3])
    (windows,) = batches(Dealer(4, 0, 10, 1).deal(stored, np.random.default_rng(0)))
    inputs, expected = getattr(windows.inputs.histories, name), getattr(typed, name)
    assert inputs.tolist() == expected[:-1].tolist() and len(set(expected)) == 4
    assert inputs.dtype == expected.dtype == EVENT_COLUMNS[name].dtype


def test_joining_fills_the_columns_that_a_part_lacks(stored):
    bare = Histories(np.array([7]), np.array([0, 1]), np.array([5]))
    joined = Histories.joined([bare, stored.tail(1)])
    assert (joined.items.tolist(), joined.lengths.tolist(), joined.users.tolist()) == ([7, 3], [1, 1], [5, 0])
    np.testing.assert_array_equal(joined.ratings, [np.nan, stored.ratings[-1]])
    assert joined.times.tolist() == [0, stored.times[-1]]
