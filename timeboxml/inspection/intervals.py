"""Each row's quantiles: the validation errors, moved and scaled to that row, and its zeros."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any, Protocol

import numpy as np

from timeboxml.arrays import Array
from timeboxml.errors import InputError
from timeboxml.inspection.series_traits import RecentValues, SeriesTraits, Situation
from timeboxml.inspection.time_range import TrainingEnd
from timeboxml.tags import tagged
from timeboxml.validation.table import TableLike


def weighted_quantiles(values: Array, levels: Any, weights: Array | None) -> Array:
    """Return the quantiles of the values, each of which counts by its weight."""
    if weights is None:
        return np.asarray(np.quantile(values, levels))
    order = np.argsort(values)
    middles = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(levels, middles / weights.sum(), values[order]))


class RowModel(Protocol):
    def parameters(
        self, features: TableLike, prediction: Array, situation: Situation
    ) -> tuple[Array, Array, Array]:
        """Return each row's chance of not being zero, and the centre and scale it then has."""


@tagged("row_distribution")
@dataclass(frozen=True)
class Distribution:
    """A row's target is zero, or else its centre plus its scale times one of the errors."""

    #: The standardised validation errors, ascending, or evenly spaced quantiles of them.
    errors: Array
    #: How many rows they vouch for. Where zeros are modelled apart, those count too.
    rows: int
    model: RowModel
    #: Whether a row's centre is its prediction.
    is_centred: bool = True

    def quantiles(
        self, features: TableLike, prediction: Array, situation: Situation, levels: Array
    ) -> Array:
        parameters = self.model.parameters(features, prediction[:, 0], situation)
        chance, centre, scale = (one[:, None] for one in parameters)
        known, errors = np.linspace(0, 1, len(self.errors) + 2), np.pad(self.errors, 1, "edge")

        def unless_zero(at: Array) -> Array:
            found = centre + scale * np.interp(at, known, errors)
            return np.select([at < 0, at > 1], [-np.inf, np.inf], found)

        # The first bound is the quantile if the zeros lie below it, and the second if above it.
        bounds = unless_zero((levels - (1 - chance)) / chance), unless_zero(levels / chance)
        return np.asarray(np.clip(0, *bounds))


@tagged("row_intervals")
@dataclass(frozen=True)
class Intervals:
    """One target's distributions, for each way in which the model may predict a row."""

    usual: Distribution
    #: Zero, if the target is never negative.
    lowest: float = -math.inf
    #: In time order: where the distance ahead counts from, unless lags answer for the row.
    end: TrainingEnd | None = None
    #: Without time, the levels of a category may stand for series.
    series: SeriesTraits | None = None
    #: For a series of which the training saw too little to have traits.
    new_series: Distribution | None = None
    #: For the rows that the members with lags answer for.
    near: Distribution | None = None

    @property
    def rows(self) -> int:
        return min(one.rows for one in (self.usual, self.near) if one)

    def can_cover(self, coverage: float) -> bool:
        return self._gaps_outside(coverage) >= 2

    def _gaps_outside(self, coverage: float) -> int:
        """Return how many gaps between the known errors an interval may leave out.

        A new error is as likely to fall into any gap, or beyond either end.
        """
        return math.floor((self.rows + 1) * (1 - coverage) + 1e-9)

    def around(
        self,
        features: TableLike,
        prediction: Array,
        coverage: float,
        recent: RecentValues | None = None,
    ) -> Array:
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise InputError(f"coverage is {coverage!r}; give a share between 0 and 1, such as 0.9")
        if not self.can_cover(coverage):
            most = math.floor(1000 * (self.rows - 1) / (self.rows + 1)) / 1000
            raise InputError(
                f"the model's {self.rows:,} validation errors are too few for a "
                f"coverage of {coverage:g}; ask for at most {most:g}"
            )
        outside, gaps = self._gaps_outside(coverage), self.rows + 1
        levels = np.array([outside // 2, gaps - (outside - outside // 2)]) / gaps
        return self._at(features, prediction, levels, recent)

    def quantiles(
        self,
        features: TableLike,
        prediction: Array,
        levels: Array,
        recent: RecentValues | None = None,
    ) -> Array:
        """Return each row's quantiles. They are of one distribution, so none cross."""
        places = levels * (self.rows + 1)
        if places.min() < 1 - 1e-9 or places.max() > self.rows + 1e-9:
            least = math.ceil(10_000 / (self.rows + 1)) / 10_000
            raise InputError(
                f"the model's {self.rows:,} validation errors are too few for so "
                f"extreme a quantile; ask for {least:g} to {1 - least:g}"
            )
        return self._at(features, prediction, levels, recent)

    def _at(
        self, features: TableLike, prediction: Array, levels: Array, recent: RecentValues | None
    ) -> Array:
        situation = self._situation(features)
        found, left = np.zeros((len(prediction), len(levels))), np.ones(len(prediction))

        def mix_in(other: Distribution, rows: Array, own: Situation, share: Array) -> None:
            if len(rows):
                quantiles = other.quantiles(features[rows], prediction[rows], own, levels)
                found[rows] += share[:, None] * quantiles
                left[rows] -= share

        if self.near and recent:
            rows, own = recent.near_rows(features, situation)
            # The errors fade as the predictions do, unless the far ones were too poor for a centre.
            share = recent.past.nearness(own.ahead)
            mix_in(self.near, rows, own, share if self.usual.is_centred else np.floor(share))
        if self.new_series:
            rows = np.flatnonzero((left > 0) & ~situation.is_known)
            mix_in(self.new_series, rows, Situation.without_series(np.zeros(len(rows))), left[rows])
        rows = np.flatnonzero(left)
        mix_in(self.usual, rows, situation.take(rows), left[rows])
        return np.asarray(np.maximum(found, np.minimum(self.lowest, prediction)))

    def _situation(self, features: TableLike) -> Situation:
        ahead = self.end.ahead(features) if self.end else np.zeros(features.shape[0])
        series = self.series
        return series.situation(features, ahead) if series else Situation.without_series(ahead)
