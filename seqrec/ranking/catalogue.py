"""The items that a model can offer: their ids, and any titles and attributes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from seqrec.data.dataset import Dataset

DETAILS = {"title": pa.string(), "attributes": pa.list_(pa.string())}


@dataclass(frozen=True)
class Catalogue:
    """Each array is in the order of the model's item indices."""

    ids: pa.Array
    titles: pa.Array | None = None
    attributes: pa.Array | None = None
    """Lists of tokens such as `genres=Comedy`."""
    attribute_names: Sequence[str] = ()
    """A filter may name these even while no item has them."""

    @classmethod
    def of(cls, dataset: Dataset, rows: np.ndarray) -> Self:
        def column(name: str) -> pa.Array:
            return dataset.item_column(name, untouched=True).take(rows).combine_chunks()

        titles, attributes = (column(name) if name in dataset.item_columns else None for name in DETAILS)
        return cls(column("item_id"), titles, attributes, dataset.manifest.attribute_names)

    @classmethod
    def from_lists(cls, ids: list[str], details: dict[str, list[Any]]) -> Self:
        titles, attributes = (
            pa.array(details[n], kind) if n in details else None for n, kind in DETAILS.items()
        )
        return cls(pa.array(ids, pa.string()), titles, attributes, details.get("attribute_names", ()))

    def details(self) -> dict[str, list[Any]]:
        arrays = zip(DETAILS, (self.titles, self.attributes), strict=True)
        lists = {name: array.to_pylist() for name, array in arrays if array is not None}
        return lists | {"attribute_names": list(self.attribute_names)}

    @property
    def example(self) -> str:
        """For a message about an unknown id."""
        return f"its ids look like {self.ids[0].as_py()!r}"

    def titled(self, table: pa.Table) -> pa.Table:
        """The table with the `title` of its `item_id` as a last column; unchanged if there are no titles."""
        if self.titles is None:
            return table
        return table.append_column("title", self.titles.take(pc.index_in(table["item_id"], self.ids)))

    def labels(self, ids: pa.ChunkedArray) -> list[str]:
        """For people to read: each id, with its title if it has one."""
        rows = self.titled(pa.table({"item_id": ids})).to_pylist()
        return [": ".join(filter(None, row.values())) for row in rows]

    @cached_property
    def index_of(self) -> dict[str, int]:
        """For a few ids at a time, for which Arrow would hash the whole catalogue on each call."""
        return {item: index for index, item in enumerate(self.ids.to_pylist())}

    @cached_property
    def tokens(self) -> tuple[dict[str, dict[str, list[int]]], np.ndarray, np.ndarray]:
        """The numbers of each attribute's values, in lower case; and the number and item of each use."""
        attributes = pa.array([], DETAILS["attributes"]) if self.attributes is None else self.attributes
        uses = attributes.flatten().dictionary_encode()
        fields: dict[str, dict[str, list[int]]] = {name.casefold(): {} for name in self.attribute_names}
        for number, token in enumerate(uses.dictionary.to_pylist()):
            name, _, value = token.casefold().partition("=")
            fields.setdefault(name, {}).setdefault(value, []).append(number)
        return fields, uses.indices.to_numpy(), pc.list_parent_indices(attributes).to_numpy()
