"""Items' titles beside their ids, for a run whose dataset was prepared with `--items`."""

from dataclasses import dataclass

import pyarrow as pa
import pyarrow.compute as pc


@dataclass(frozen=True)
class Titles:
    ids: pa.Array
    titles: pa.Array | None

    def beside(self, table: pa.Table) -> pa.Table:
        """The table with the `title` of its `item_id` as a last column; unchanged if there are no titles."""
        if self.titles is None:
            return table
        return table.append_column("title", self.titles.take(pc.index_in(table["item_id"], self.ids)))

    def labels(self, ids: pa.ChunkedArray) -> list[str]:
        """For people to read: each id, with its title if it has one."""
        rows = self.beside(pa.table({"item_id": ids})).to_pylist()
        return [": ".join(filter(None, row.values())) for row in rows]
