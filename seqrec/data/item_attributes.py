"""Items' attributes, such as "brand=12", as numbers."""

import numpy as np
import pyarrow.compute as pc

from seqrec.data.dataset import Dataset
from seqrec.data.histories import UNKNOWN, ranges
from seqrec.errors import SeqrecError

MAX_ATTRIBUTES = 4096
MAX_PER_ITEM = 32


def attribute_arrays(dataset: Dataset, items: int) -> dict[str, np.ndarray]:
    """`attributes` (items, M), padded with `UNKNOWN`, and the `fields` that they belong to, such as brand.

    Both are numbered by falling frequency. Only the most frequent count, and none that one item has alone.
    """
    column = dataset.item_column("attributes").combine_chunks()[:items]
    tokens = column.flatten().dictionary_encode()
    size = len(tokens.dictionary)
    owners, codes = np.divmod(
        np.unique(pc.list_parent_indices(column).to_numpy() * size + tokens.indices.to_numpy()), size or 1
    )
    counts = np.bincount(codes, minlength=size)
    kept = np.argsort(-counts, kind="stable")[: min((counts > 1).sum(), MAX_ATTRIBUTES)]
    if not len(kept):
        raise SeqrecError("no two items of the training part share an attribute; check the --items file")
    numbers = np.full(size, UNKNOWN)
    numbers[kept] = np.arange(len(kept))
    keys = (owners * size + numbers[codes])[numbers[codes] != UNKNOWN]
    owners, codes = np.divmod(np.sort(keys), size)
    places = ranges(0, np.bincount(owners))
    attributes = np.full((items, min(places.max() + 1, MAX_PER_ITEM)), UNKNOWN, np.int32)
    fits = places < MAX_PER_ITEM
    attributes[owners[fits], places[fits]] = codes[fits]

    names = [token.partition("=")[0] for token in tokens.dictionary.take(kept).to_pylist()]
    fields = np.unique(names, return_inverse=True)[1]
    ranks = np.argsort(np.argsort(-np.bincount(fields, counts[kept]), kind="stable"))
    return {"attributes": attributes, "fields": ranks[fields]}
