"""Data sets from OpenML, through scikit-learn's client."""

from __future__ import annotations

import warnings
from dataclasses import dataclass
from typing import Any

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

# scikit-learn's pandas parser fails on numbered classes under pandas 3.
PARSER = {"parser": "liac-arff"}


def download(wanted: str) -> tuple[Any, Listing]:
    """scikit-learn's bunch for a name or a number, and what the challenge says of that set."""
    from sklearn.datasets import fetch_openml

    number = (
        int(wanted) if wanted.isdecimal() else CHALLENGE_SETS.get(wanted.lower(), Listing()).number
    )
    listing = next(
        (known for known in CHALLENGE_SETS.values() if known.number == number), Listing()
    )
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            bunch = (
                fetch_openml(data_id=number, **PARSER) if number else fetch_openml(wanted, **PARSER)
            )
    except (OSError, ValueError) as error:
        remedy = "check the name or number, and the connection"
        raise InputError(
            f"cannot fetch {wanted} from OpenML ({one_line(error)}); {remedy}"
        ) from None
    if bunch.target is None or bunch.target.ndim != 1:
        raise InputError(
            f"{wanted} has no single default target; download it and use timeboxml convert"
        )
    return bunch, listing
