"""Finding a column that names the patient, customer or site that several rows belong to."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import numpy as np

from timeboxml.arrays import Array

GROUP_SAMPLE_ROWS, CHECKED_GROUP_COLUMNS, _SEARCHED_NAMES = 5000, 100, 10_000
FEWEST_SUSPECTED_GROUPS, FEWEST_ROWS_WITH_A_MATE = 10, 40
#: How alike the rows of a group are in the target, with and without a name that says "id".
NAMED_CORRELATION, UNNAMED_CORRELATION = 0.15, 0.5
#: A column that is this alike within groups, such as a patient's height, gives the group away.
FINGERPRINT = 0.9
_ID_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|uuid)$|^id[\W_])|[a-z]I[dD]$"
    r"|(?i:^(patient|subject|participant|person|customer|client|user|account|household|device"
    r"|session|speaker|student|site|group)[\W_]?(id|no|nr|nbr|number|code|name)?$)"
)


def likeliest_groups(names: list[Any]) -> list[Any]:
    """Return the columns that are worth checking, with those that are named like ids first."""
    searched = names[:_SEARCHED_NAMES]
    return sorted(searched, key=lambda name: not _ID_NAME.search(str(name)))[:CHECKED_GROUP_COLUMNS]


def group_warnings(columns: Mapping[Any, Array], target: Array, remedy: str) -> list[str]:
    """Return a warning if a column looks like a group. Its name is formatted into `remedy`."""
    rows = np.random.default_rng(0).permutation(len(target))[:GROUP_SAMPLE_ROWS]
    names = likeliest_groups(list(columns))
    sample = {name: columns[name][rows] for name in names}
    truth = np.unique(target[rows], return_inverse=True)[1].astype(float)
    for name in names:
        if _is_group(name, sample, truth):
            return [
                f"{name!r} looks like a group of similar rows, so the validation score may be too "
                "good for new groups; if you will predict new ones, " + remedy.format(name)
            ]
    return []


def _is_group(name: Any, sample: Mapping[Any, Array], truth: Array) -> bool:
    values = sample[name]
    known = np.isfinite(values)
    levels, level = np.unique(values[known], return_inverse=True)
    sizes = np.bincount(level)
    if (
        (levels % 1).any()
        or np.sum(sizes > 1) < FEWEST_SUSPECTED_GROUPS
        or sizes[sizes > 1].sum() < FEWEST_ROWS_WITH_A_MATE
        or sizes.max() > len(level) / 5
    ):
        return False
    within = _within_correlation(level, truth[known])
    if _ID_NAME.search(str(name)):
        return within > NAMED_CORRELATION
    # Neighbouring values of a measurement, such as an age, have similar targets. Ids do not.
    means = np.bincount(level, truth[known]) / sizes
    return within - abs(_correlation(means[1:], means[:-1])) > UNNAMED_CORRELATION and any(
        _within_correlation(level, np.nan_to_num(other[known])) > FINGERPRINT
        for key, other in sample.items()
        if key != name
    )


def _within_correlation(level: Array, values: Array) -> float:
    """Return the correlation between the values of successive rows of one group."""
    order = np.argsort(level, kind="stable")
    mates, ordered = np.diff(level[order]) == 0, values[order].astype(float)
    return _correlation(ordered[1:][mates], ordered[:-1][mates])


def _correlation(one: Array, other: Array) -> float:
    return float(np.corrcoef(one, other)[0, 1]) if one.std() and other.std() else 0.0
