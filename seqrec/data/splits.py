"""Ways to divide each user's ordered events into training, validation and test."""

from seqrec.data.workspace import Workspace

# A query for each split: the table `ordered` with the user's `train_end` and `validation_end` on each event.
_QUERIES = {
    "leave-one-out": """SELECT *, if(length >= 3, length - 2, length) AS train_end,
                                  if(length >= 3, length - 1, length) AS validation_end FROM ordered""",
}


def split_events(work: Workspace, name: str) -> dict[str, int]:
    """Create the view `split`, and count its parts."""
    work.db.execute(f"CREATE VIEW split AS {_QUERIES[name]}")
    counts = work.db.execute(
        """SELECT sum(train_end) AS train_events,
                  sum(validation_end - train_end) AS validation_events,
                  sum(length - validation_end) AS test_events,
                  count(*) FILTER (validation_end < length) AS evaluated_users,
                  count(*) FILTER (validation_end = length) AS short_users,
                  sum(greatest(train_end - 1, 0)) AS training_targets
           FROM split WHERE position = 0"""
    )
    return dict(zip((column[0] for column in counts.description), counts.fetchall()[0], strict=True))
