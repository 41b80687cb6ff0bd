"""Put events in order, and stream them as a row for each user."""

from collections.abc import Iterator, Mapping

import numpy as np
import pyarrow as pa

from seqrec.data.workspace import Workspace


def order_events(work: Workspace) -> None:
    """Replace the table `events` with `ordered`.

    `rank` numbers the users by the MD5 of their ids, so that any run of them is a uniform sample.
    `position` numbers a user's `length` events from 0, by time and then by row. `user_id` is set at
    position 0 only, which keeps the ids out of the sorting.
    """
    work.db.execute(
        """CREATE TABLE ordered AS
           WITH users AS (
               SELECT user_id, count(*)::INTEGER AS length,
                      row_number() OVER (ORDER BY md5(user_id), user_id) AS rank
               FROM events GROUP BY user_id
           ), placed AS (
               SELECT rank, length, item_id, timestamp, rating,
                      (row_number() OVER (PARTITION BY rank ORDER BY moment, row) - 1)::INTEGER AS position
               FROM events JOIN users USING (user_id)
           )
           SELECT placed.*, if(position = 0, user_id, NULL) AS user_id FROM placed JOIN users USING (rank);
           DROP TABLE events"""
    )


def group_by_user(
    work: Workspace, relation: str, scalars: Mapping[str, str], lists: Mapping[str, str], events: int
) -> Iterator[pa.Table]:
    """Tables of whole users in order of rank, each with about `events` events and at least one user.

    `relation` is SQL for `ordered`, with any joins. After `user_id` come `lists`, with a value for each
    event, and `scalars`, with one for each user. Both map a column's name to its SQL.
    """
    columns = ", ".join(f"{sql} AS {name}" for name, sql in {**lists, **scalars}.items())
    query = f"SELECT position, user_id, {columns} FROM {relation} ORDER BY rank, position"

    def nest(batches: list[pa.RecordBatch]) -> pa.Table:
        flat = pa.concat_batches(batches)
        starts = _starts(flat)
        offsets = pa.array(np.append(starts, len(flat)), pa.int32())
        return pa.table(
            {"user_id": flat["user_id"].take(starts)}
            | {name: pa.ListArray.from_arrays(offsets, flat[name]) for name in lists}
            | {name: flat[name].take(starts) for name in scalars}
        )

    pending: list[pa.RecordBatch] = []
    for batch in work.db.sql(query).to_arrow_reader(events):
        starts = _starts(batch)
        if pending and len(starts):
            yield nest([*pending, batch[: starts[0]]])
            pending, batch = [], batch[starts[0] :]
        pending.append(batch)
    yield nest(pending)


def _starts(batch: pa.RecordBatch) -> np.ndarray:
    return np.flatnonzero(batch["position"].to_numpy() == 0)
