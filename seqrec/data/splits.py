"""Ways to divide each user's ordered events into training, validation and test."""

import logging
from typing import Any

from seqrec.data.workspace import Workspace
from seqrec.errors import SeqrecError

TEST_SHARE, VALIDATION_SHARE = 0.1, 0.05
"""Of all events, for the split by time."""

# For the splits that go user by user: `train_end` and `validation_end` of a user with three events or more.
_BY_USER = {
    "leave-one-out": ("length - 2", "length - 1"),
    "user-fraction": ("least(length * 6 // 10, length * 7 // 10 - 1)", "length * 7 // 10"),
}


def split_events(work: Workspace, name: str | None, timed: bool) -> dict[str, Any]:
    """Create the view `split`, `ordered` with each user's two ends on every event, and describe it."""
    if name == "time" and not timed:
        raise SeqrecError("--split time needs a time column; name it with --time, or choose another split")
    cuts = _time_cuts(work) if timed and name in (None, "time") else {}
    if timed and name in (None, "time") and not cuts:
        problem = "too many events have the same time for a split by time"
        if name:
            raise SeqrecError(f"{problem}; use --split leave-one-out")
        logging.getLogger("seqrec").warning(f"Splitting by leave-one-out: {problem}")
    name = "time" if cuts else name or "leave-one-out"
    if cuts:
        work.db.execute(
            """CREATE TABLE ends AS SELECT rank,
                   (count(*) FILTER (timestamp < $validation_from))::INTEGER AS train_end,
                   (count(*) FILTER (timestamp < $test_from))::INTEGER AS validation_end
               FROM ordered GROUP BY rank""",
            cuts,
        )
        work.db.execute("CREATE VIEW split AS FROM ordered JOIN ends USING (rank)")
    else:
        train_end, validation_end = _BY_USER[name]
        work.db.execute(
            f"""CREATE VIEW split AS SELECT *, if(length >= 3, {train_end}, length) AS train_end,
                       if(length >= 3, {validation_end}, length) AS validation_end FROM ordered"""
        )
    counts = work.db.execute(
        """SELECT sum(train_end) AS train_events,
                  sum(validation_end - train_end) AS validation_events,
                  sum(length - validation_end) AS test_events,
                  count(*) FILTER (validation_end < length) AS evaluated_users,
                  count(*) FILTER (validation_end = length AND ?) AS short_users,
                  count(*) FILTER (train_end = 0) AS new_users,
                  sum(greatest(train_end - 1, 0)) AS training_targets
           FROM split WHERE position = 0""",
        [name != "time"],
    )
    names = (column[0] for column in counts.description)
    return {"name": name, **cuts, **dict(zip(names, counts.fetchall()[0], strict=True))}


def _time_cuts(work: Workspace) -> dict[str, int]:
    """The times at which validation and test begin. Events of one time always stay together.

    Empty if that would leave a part without events, or training with under half of them.
    """
    work.db.execute(
        """CREATE TABLE times AS
           SELECT timestamp, sum(events) OVER (ORDER BY timestamp) - events AS earlier,
                  row_number() OVER (ORDER BY timestamp) AS number
           FROM (SELECT timestamp, count(*) AS events FROM ordered GROUP BY 1)"""
    )
    (events,) = work.first("SELECT count(*) FROM ordered")
    nearest = """SELECT timestamp, earlier, number FROM times WHERE number BETWEEN ? AND ?
                 ORDER BY abs(earlier - ?), number LIMIT 1"""
    if not (test := work.first(nearest, 3, events, (1 - TEST_SHARE) * events)):
        return {}
    test_from, earlier, number = test
    validation_from, training, _ = work.first(nearest, 2, number - 1, earlier - VALIDATION_SHARE * events)
    return {"validation_from": validation_from, "test_from": test_from} if 2 * training >= events else {}
