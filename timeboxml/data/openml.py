"""Data sets from OpenML, through scikit-learn's client."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from inspect import signature
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_matrix

from timeboxml.data.automl import DEFAULT_BUDGET
from timeboxml.errors import InputError, one_line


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
    listing: Listing
    #: What OpenML says of the set, such as that it is withdrawn or has several versions.
    warnings: list[str]


def download(wanted: str) -> Download:
    """The data set of a name or a number, and what the challenge says of it."""
    number = (
        int(wanted) if wanted.isdecimal() else CHALLENGE_SETS.get(wanted.lower(), Listing()).number
    )
    listing = next(
        (known for known in CHALLENGE_SETS.values() if known.number == number), Listing()
    )
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("ignore")
            warnings.simplefilter("always", UserWarning)
            bunch, targets = _fetch({"data_id": number} if number else {"name": wanted})
    except (OSError, ValueError) as error:
        remedy = "check the name or number, and the connection"
        raise InputError(
            f"cannot fetch {wanted} from OpenML ({one_line(error)}); {remedy}"
        ) from None
    if len(targets) != 1 or targets[0] not in bunch.feature_names:
        raise InputError(
            f"{wanted} has no single default target; download it and use timeboxml convert"
        )
    said = dict.fromkeys(" ".join(str(warning.message).split()) for warning in caught)
    return Download(bunch.details["name"], *_split(bunch, targets[0]), listing, list(said))


def _fetch(which: dict[str, Any]) -> tuple[Any, list[str]]:
    """All columns, and the names of the targets among them.

    Asked for the target of a sparse file, scikit-learn leaves the omitted zeros uninitialised.
    """
    from sklearn.datasets import fetch_openml, get_data_home
    from sklearn.datasets._openml import _get_data_features

    # Release 1.2 added a pandas parser, which fails on numbered classes under pandas 3.
    parser = {"parser": "liac-arff"} if "parser" in signature(fetch_openml).parameters else {}
    bunch = fetch_openml(**which, **parser, target_column=None)
    columns = _get_data_features(int(bunch.details["id"]), str(Path(get_data_home(), "openml")))
    return bunch, [column["name"] for column in columns if column["is_target"] == "true"]


def _split(bunch: Any, target: str) -> tuple[Any, pd.Series]:
    if isinstance(bunch.data, pd.DataFrame):
        return bunch.data.drop(columns=target), bunch.data[target]
    matrix = csr_matrix(bunch.data)
    chosen = np.array(bunch.feature_names) == target
    values = pd.Series(matrix[:, chosen].toarray()[:, 0])
    if target in bunch.categories:
        values = values.map(dict(enumerate(bunch.categories[target])))
    return matrix[:, ~chosen], values
