"""How far new rows have drifted since the fit: their columns, and the predictions for them."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.inspection.columns import Layout
from timeboxml.inspection.explanations import shown_value
from timeboxml.inspection.findings import Findings
from timeboxml.validation.table import TableLike, dense


class ColumnDrift:
    """Counts the values of new rows, a batch at a time, against the profiles from the fit."""

    def __init__(self, layout: Layout, findings: Findings) -> None:
        self._layout, self._findings = layout, findings
        # The column that orders the rows is meant to move on.
        clocks = [end.timeline.column for end in findings.ends if end.validated]
        self._profiles = {
            at: profile
            for at, profile in findings.profiles.items()
            if layout.starts[at] not in clocks
        }
        self._counts = {at: one.count(np.empty(0)) for at, one in self._profiles.items()}

    def add(self, features: TableLike) -> None:
        for at, profile in self._profiles.items():
            self._counts[at] += profile.count(dense(features, self._layout.starts[[at]])[:, 0])

    def columns(self) -> list[dict[str, Any]]:
        """Return the columns that have drifted, the most important first."""
        drops = self._findings.measured_importances
        order = dict.fromkeys([*self._findings.leading.tolist(), *self._profiles])
        return [
            {
                "column": self._layout.label(at),
                "importance": drops.get(at),
                "index": index,
                "change": self._change(at),
            }
            for at in order
            if at in self._profiles
            if (index := self._profiles[at].drift(self._counts[at], len(self._profiles)))
        ]

    def _change(self, at: int) -> str:
        """Describe the values of a column whose share of the rows has changed most."""
        profile, layout = self._profiles[at], self._layout
        counted, ties = np.split(self._counts[at], [len(profile.counts)])
        then, now = (counts / counts.sum() for counts in (profile.counts, counted))
        values = [shown_value(layout, at, mark) for mark in profile.marks]
        if profile.categorical:
            named = np.append(profile.shown, False)
            shares = list(
                zip(map(repr, compress(values, named)), then[:-1][named], now[:-1][named])
            )
            shares.append(("new or rare values", then[:-1][~named].sum(), now[:-1][~named].sum()))
        else:
            above = (counts[-2:0:-1].cumsum()[::-1] for counts in (then, now))
            tied = zip(values, profile.ties / profile.counts.sum(), ties / counted.sum())
            shares = [(f"exactly {value:g}", before, after) for value, before, after in tied]
            shares += zip((f"over {value:g}" for value in values), *above)
        shares.append(("missing", then[-1], now[-1]))
        what, before, after = max(shares[::-1], key=lambda s: round(abs(s[2] - s[1]), 2))
        return f"{what}: {before:.0%} of rows at fit, {after:.0%} now"


def prediction_drift(
    findings: Findings, names: Sequence[Any], sample: Array
) -> list[dict[str, Any]]:
    """Compare a `sample` of the new predictions with those of the validation.

    `names` has the target or the class of each of the model's outputs.
    """
    found, profiles = [], findings.prediction_profiles
    for at, profile in profiles.items():
        distance = profile.distance(sample[:, at])
        limit = profile.limit(len(sample), len(profiles))
        found.append(
            {
                "of": str(names[at]),
                "mean_at_fit": float(profile.means.mean()),
                "mean": float(sample[:, at].mean(dtype=float)),
                "distance": distance,
                "limit": limit,
                "drifted": distance > limit,
            }
        )
    return found
