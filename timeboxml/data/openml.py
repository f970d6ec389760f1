"""Data sets from OpenML: scikit-learn's client downloads them, and our ARFF reader parses them."""

from __future__ import annotations

import gzip
import hashlib
import json
import warnings
from contextlib import suppress
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix, issparse

from timeboxml.arrays import Array
from timeboxml.data.automl import DEFAULT_BUDGET
from timeboxml.data.tables.files import open_table
from timeboxml.data.tables.names import find_columns
from timeboxml.data.tables.rows import read_rows
from timeboxml.errors import InputError, one_line

_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Listing:
    number: int | None = None
    budget: int = DEFAULT_BUDGET
    chronological: bool = False


#: The five public sets of AutoML Challenge 2018.
CHALLENGE_SETS = {
    "ada": Listing(41156),
    "arcene": Listing(41157),
    "gina": Listing(41158),
    "guillermo": Listing(41159, budget=1200),
    "rl": Listing(41160, budget=1200, chronological=True),
}


@dataclass(frozen=True)
class Download:
    name: str
    #: A data frame, or a sparse matrix.
    features: Any
    target: pd.Series
    weights: Array | None
    listing: Listing
    #: What OpenML says of the set, such as that it is withdrawn or has several versions.
    warnings: list[str]


def download(wanted: str) -> Download:
    """The data set of a name or a number, and what the challenge says of it."""
    from sklearn.datasets import get_data_home

    number = (
        int(wanted) if wanted.isdecimal() else CHALLENGE_SETS.get(wanted.lower(), Listing()).number
    )
    listing = next(
        (known for known in CHALLENGE_SETS.values() if known.number == number), Listing()
    )
    cache = Path(get_data_home(), "timeboxml", f"openml-{quote(str(number or wanted), safe='')}")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        warnings.simplefilter("always", UserWarning)
        bunch, failure = _fetch({"data_id": number} if number else {"name": wanted}, cache)
    answers, files = _cached(cache)
    about = answers.get("data_set_description", {})
    if not (file := files.get(about.get("md5_checksum"))) or "data_features" not in answers:
        remedy = "check the name or number, and the connection"
        raise InputError(f"cannot fetch {wanted} from OpenML ({failure or 'no file'}); {remedy}")
    columns = answers["data_features"]["feature"]
    targets = [column["name"] for column in columns if column["is_target"] == "true"]
    left_out = [c["name"] for c in columns if "true" in (c["is_ignore"], c["is_row_identifier"])]
    if len(targets) != 1 or targets[0] in left_out:
        raise InputError(
            f"{wanted} has no single default target; download it and use timeboxml convert"
        )
    said = list(dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught))
    if bunch and issparse(bunch.data):
        return Download(about["name"], *_sparse(bunch, targets[0]), None, listing, said)
    frame, weights = _dense(file, said)
    target = frame.pop(find_columns(targets, frame.columns, None)[0])
    features = frame.drop(columns=[name.strip() for name in left_out], errors="ignore")
    for name in [] if listing.chronological else _row_numbers(features):
        said.append(f"{name!r} counts the rows, which could give labels away, and is left out")
        del features[name]
    return Download(about["name"], features, target, weights, listing, said)


def _fetch(which: dict[str, Any], cache: Path) -> tuple[Any, str]:
    """All columns, or why not. The parser fails on dates and weights, but only after the download.

    Asked for the target of a sparse file, scikit-learn leaves the omitted zeros uninitialised.
    """
    from sklearn.datasets import fetch_openml

    # Release 1.2 added a pandas parser, which fails on numbered classes under pandas 3.
    parser = {"parser": "liac-arff"} if "parser" in signature(fetch_openml).parameters else {}
    try:
        return fetch_openml(**which, **parser, data_home=str(cache), target_column=None), ""
    except Exception as error:  # The parser's errors have no public class.
        return None, one_line(error)


def _cached(cache: Path) -> tuple[dict[str, Any], dict[str, Path]]:
    """OpenML's JSON answers merged, and the files by MD5 sum. Their paths vary by release."""
    answers, files = {}, {}
    for path in cache.rglob("*.gz"):
        with suppress(OSError, EOFError, ValueError), gzip.open(path) as file:
            if file.peek(1).startswith(b"{"):
                answers.update(json.load(file))
                continue
            digest = hashlib.md5(usedforsecurity=False)
            while chunk := file.read(_CHUNK_BYTES):
                digest.update(chunk)
            files[digest.hexdigest()] = path
    return answers, files


def _dense(file: Path, said: list[str]) -> tuple[pd.DataFrame, Array | None]:
    """With the types that the file declares."""
    with open_table(file, (), suffix=".arff") as reader:
        reader.may_be_numbers = reader.numeric
        frame = read_rows(reader)
    said += reader.warnings
    weights = frame.pop(reader.weights).to_numpy(float) if reader.weights else None
    columns = dict(frame.reset_index(drop=True).items())
    for name in reader.numeric:
        if columns[name].dtype.kind != "f":
            columns[name] = pd.to_numeric(columns[name].astype(object), errors="coerce")
        columns[name] = pd.Series(columns[name].to_numpy(float, na_value=np.nan))
    for name in reader.nominal:
        columns[name] = columns[name].astype(object).astype("category")
    return pd.DataFrame(columns), weights


def _row_numbers(frame: pd.DataFrame) -> list[str]:
    numbers = frame.select_dtypes("float").items()
    return [name for name, own in numbers if len(own) > 2 and (np.diff(own) == 1).all()]


def _sparse(bunch: Any, target: str) -> tuple[Any, pd.Series]:
    matrix = csr_matrix(bunch.data)
    chosen = np.array(bunch.feature_names) == target
    values = pd.Series(matrix[:, chosen].toarray()[:, 0])
    if target in bunch.categories:
        values = values.map(dict(enumerate(bunch.categories[target])))
    return matrix[:, ~chosen], values
