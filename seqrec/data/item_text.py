"""A vector for each item's text: the user's own, or a text model's, which is kept with the dataset."""

import hashlib
import logging
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
from safetensors import SafetensorError, safe_open
from safetensors.numpy import load_file, save

from seqrec import storage
from seqrec.data.dataset import Dataset
from seqrec.errors import SeqrecError, extra
from seqrec.storage import Location

DEFAULT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
OWN_VECTORS = "vectors"
FOLDER = "text"
COLUMNS = ("title", "text")

logger = logging.getLogger("seqrec")


def encode_once(dataset: Dataset, source: str, earlier: Dataset | None = None) -> None:
    """Have `text_vectors` find those of `source`: "auto", "vectors", or a model's name or folder.

    A text that the same model has encoded for the `earlier` dataset is not encoded again.
    """
    source, columns = _resolved(dataset, source), dataset.item_columns
    if source == OWN_VECTORS:
        if "vector" not in columns:
            raise SeqrecError(
                "model.text=vectors needs a vector for each item; prepare the log with --items FILE"
            )
        return
    if not set(COLUMNS) & set(columns):
        raise SeqrecError(
            "this model needs item text, and the dataset has none; "
            "prepare the log with --items FILE, a table of titles, descriptions or vectors"
        )
    cache, version = _cache(dataset, source), _version(source)
    if (stored := _stored_version(cache)) is not None:
        if version in ("", stored):
            return
        raise SeqrecError(  # an unfinished run would go on with other vectors
            f"the text model {source} has changed since it encoded this dataset; "
            f"give its folder another name, or delete {cache}"
        )
    texts, known = _texts(dataset), {}
    if earlier and _stored_version(_cache(earlier, source)) == version:
        known = dict(zip(_texts(earlier), _stored(earlier, source), strict=True))
    if new := [text for text in dict.fromkeys(texts) if text not in known]:
        logger.info(f"Encoding {len(new):,} item texts with {source}, once for this dataset")
        known |= zip(new, _encoded(new, source), strict=True)
    vectors = np.stack([known[text] for text in texts])
    vectors[[not text for text in texts]] = np.nan
    with storage.staged(cache) as scratch:
        scratch.write_bytes(save({"vectors": vectors}, {"source": source, "version": version}))


def text_vectors(dataset: Dataset, source: str, items: int) -> np.ndarray:
    """Those of the first `items`, centred and of length 1 on average. An item without one gets zeros."""
    vectors = _stored(dataset, source)[:items]
    return _standardised(vectors, vectors)


def later_text_vectors(dataset: Dataset, source: str, items: int) -> tuple[np.ndarray, np.ndarray]:
    """The items after the first `items` that have a vector, untouched ones too, and these on that scale."""
    vectors = _stored(dataset, source)
    later = items + np.flatnonzero(np.isfinite(vectors[items:]).all(1))
    return later, _standardised(vectors[later], vectors[:items])


def _stored(dataset: Dataset, source: str) -> np.ndarray:
    """NaN for an item without one."""
    source = _resolved(dataset, source)
    if source != OWN_VECTORS:
        with storage.local_copy(_cache(dataset, source)) as file:
            return load_file(file)["vectors"]
    column = dataset.item_column("vector", untouched=True).combine_chunks()
    vectors = np.full((len(column), pc.max(column.value_lengths()).as_py() or 1), np.nan, np.float32)
    vectors[column.is_valid().to_numpy(False)] = column.flatten().to_numpy().reshape(-1, vectors.shape[1])
    return vectors


def _standardised(vectors: np.ndarray, trained: np.ndarray) -> np.ndarray:
    given = np.isfinite(trained).min(1)
    if not given.any():
        raise SeqrecError(
            "no item of the training part has text or a vector; check the ids in the --items file"
        )
    mean = trained[given].mean(0)
    return np.nan_to_num(vectors - mean) / (np.linalg.norm(trained[given] - mean, axis=1).mean() or 1)


def _resolved(dataset: Dataset, source: str) -> str:
    if source != "auto":
        return source
    return OWN_VECTORS if "vector" in dataset.item_columns else DEFAULT_ENCODER


def _cache(dataset: Dataset, source: str) -> Location:
    return dataset.path / FOLDER / f"{hashlib.sha256(source.encode()).hexdigest()[:16]}.safetensors"


def _version(source: str) -> str:
    """A digest of the model's folder; empty for a name, or a folder that is gone."""
    digests = []
    for path in sorted(filter(Path.is_file, Path(source).rglob("*"))):
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").digest())
    return hashlib.sha256(b"".join(digests)).hexdigest() if digests else ""


def _stored_version(cache: Location) -> str | None:
    """None if the file is absent or damaged."""
    if not cache.exists():
        return None
    try:
        with storage.local_copy(cache) as file, safe_open(file, "np") as stored:
            return (stored.metadata() or {}).get("version")
    except SafetensorError:
        return None


def _texts(dataset: Dataset) -> list[str]:
    present = (name for name in COLUMNS if name in dataset.item_columns)
    cells = (dataset.item_column(name, untouched=True).to_pylist() for name in present)
    return [". ".join(dict.fromkeys(filter(None, parts))) for parts in zip(*cells, strict=True)]


def _encoded(texts: list[str], source: str) -> np.ndarray:
    with extra("text"):
        from sentence_transformers import SentenceTransformer
    try:
        encoder = SentenceTransformer(source, trust_remote_code=False, model_kwargs={"weights_only": True})
    except (OSError, ValueError) as error:
        raise SeqrecError(
            f"cannot load the text model {source!r} ({str(error).splitlines()[0]}); "
            "set model.text to the name or the folder of a sentence-transformers model"
        ) from None
    return encoder.encode(texts, show_progress_bar=False).astype(np.float32)
