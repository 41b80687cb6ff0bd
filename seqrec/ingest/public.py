"""The usual public logs, downloaded from their publishers."""

import csv
import http.client
import logging
import re
import shutil
import urllib.request
import zipfile
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from seqrec import storage
from seqrec.errors import SeqrecError

_MOVIELENS_TERMS = (
    "MovieLens is published by GroupLens, University of Minnesota, for research. Its terms ask that you "
    "acknowledge it in publications (Harper and Konstan, 2015), imply no endorsement, and make no commercial "
    "use without permission; they also limit redistribution. This is a summary: read {folder}/README."
)
_AMAZON_TERMS = (
    "These Amazon reviews were collected by Julian McAuley's group at UC San Diego. The files carry no "
    "licence, so assume no right to commercial use or redistribution. See {page} for terms and citations."
)
_NUMBERED = {"user": 1, "item": 2, "rating": 3, "time": 4}
# For each: the members that hold the ratings and the movies, and the options that reading them takes.
_MOVIELENS: dict[str, tuple[str, str, dict[str, Any]]] = {
    "ml-100k": ("u.data", "u.item", _NUMBERED),
    "ml-1m": ("ratings.dat", "movies.dat", {"items_encoding": "latin-1"}),
    "ml-10m": ("ratings.dat", "movies.dat", {}),
    **dict.fromkeys(["ml-20m", "ml-25m", "ml-32m", "ml-latest-small"], ("ratings.csv", "movies.csv", {})),
}
_GENRES_100K = (
    "unknown Action Adventure Animation Children's Comedy Crime Documentary Drama Fantasy Film-Noir Horror "
    "Musical Mystery Romance Sci-Fi Thriller War Western"
)
_AMAZON_2023 = "https://mcauleylab.ucsd.edu/public_datasets/data/amazon_2023"
_NAMES = f"{', '.join(_MOVIELENS)}, or an Amazon category, as in amazon2014-Beauty or amazon2023-Video_Games"
_TIMEOUT_SECONDS = 60

logger = logging.getLogger("seqrec")


@dataclass(frozen=True)
class Fetched:
    log: Path
    options: dict[str, Any] = field(default_factory=dict)
    """What `prepare` needs to read it."""


@dataclass(frozen=True)
class Downloads:
    folder: Path
    mirror: str | None
    """Replaces the publisher's scheme and host."""

    def get(self, url: str) -> Path:
        """The file, which is downloaded unless it is already here."""
        file = self.folder / url.rpartition("/")[2]
        if file.is_file():
            return file
        logger.info(f"Downloading {file.name} from {'the mirror' if self.mirror else url} to {self.folder}")
        address = self.mirror.rstrip("/") + urlsplit(url).path if self.mirror else url
        try:
            with (
                urllib.request.urlopen(address, timeout=_TIMEOUT_SECONDS) as response,
                storage.staged(file) as scratch,
                scratch.open("wb") as written,
            ):
                shutil.copyfileobj(response, written)
                if response.length:
                    raise ConnectionError(f"it ended {response.length:,} bytes early")
                if response.headers.get_content_type() == "text/html":
                    raise ConnectionError("a web page came instead")
        except (OSError, http.client.HTTPException) as error:
            raise SeqrecError(
                f"cannot download {file.name} ({error}); check the set's name and the network, "
                f"or save {url} in {self.folder}"
            ) from None
        return file


def fetch(name: str, downloads: Path, mirror: str | None, items: bool) -> Fetched:
    """Show the set's terms, and download its log and, if `items`, what describes its items."""
    if mirror and not re.fullmatch(r"https?://[^@?#\s]+", mirror):
        raise SeqrecError("--mirror is an http:// or https:// address, without credentials or a query")
    files = Downloads(downloads / name, mirror)
    if name in _MOVIELENS:
        logger.warning(_MOVIELENS_TERMS.format(folder=files.folder))
        return _movielens(name, files, items)
    if not (amazon := re.fullmatch(r"amazon(2014|2023)-(\w+)", name, re.ASCII)):
        raise SeqrecError(f"unknown public set {name!r}; choose {_NAMES}")
    year, category = amazon.groups()
    if year == "2014":
        logger.warning(_AMAZON_TERMS.format(page="https://jmcauley.ucsd.edu/data/amazon/"))
        folder = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
        return Fetched(files.get(f"{folder}/reviews_{category}_5.json.gz"))
    logger.warning(_AMAZON_TERMS.format(page="https://amazon-reviews-2023.github.io/"))
    log = files.get(f"{_AMAZON_2023}/benchmark/5core/rating_only/{category}.csv.gz")
    if not items:
        return Fetched(log)
    described = files.get(f"{_AMAZON_2023}/raw/meta_categories/meta_{category}.jsonl.gz")
    return Fetched(log, {"items": described, "items_attributes": "store,categories"})


def _movielens(name: str, files: Downloads, items: bool) -> Fetched:
    ratings, movies, options = _MOVIELENS[name]
    archive = files.get(f"https://files.grouplens.org/datasets/movielens/{name}.zip")
    try:
        with zipfile.ZipFile(archive) as opened:
            # The README is .txt, .html or bare. Members' own paths are never written to.
            members = {re.sub(r".*/|(?<=README)\.\w+$", "", path): path for path in opened.namelist()}
            for member in (ratings, movies, "README"):
                with (
                    opened.open(members[member]) as packed,
                    storage.staged(files.folder / member) as scratch,
                    scratch.open("wb") as file,
                ):
                    shutil.copyfileobj(packed, file)
    except (zipfile.BadZipFile, zlib.error, KeyError) as error:
        raise SeqrecError(
            f"{archive} is not the published archive ({error}); delete it and try again"
        ) from None
    if not items:
        return Fetched(files.folder / ratings, {k: v for k, v in options.items() if k in _NUMBERED})
    described = _with_genre_names(files.folder / movies) if name == "ml-100k" else files.folder / movies
    return Fetched(files.folder / ratings, {**options, "items": described})


def _with_genre_names(source: Path) -> Path:
    """ml-100k's movies, which end in a flag for each genre, in the form of the later sets."""
    genres, target = _GENRES_100K.split(), source.with_name("movies.csv")
    with storage.staged(target) as scratch, scratch.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["movieId", "title", "genres"])
        for cells in (line.split("|") for line in source.read_text("latin-1").split("\n") if line):
            flags = zip(genres, cells[-len(genres) :], strict=False)
            writer.writerow([*cells[:2], "|".join(genre for genre, flag in flags if flag == "1")])
    return target
