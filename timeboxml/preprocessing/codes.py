"""The first step of a model: any numbers in, float32 that the learners accept out."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array, Matrix
from timeboxml.tags import tagged

#: Squares of values up to here still fit in float32.
LARGEST = 1e15
#: Outside these magnitudes float32 merges values, or scikit-learn's trees see a constant.
PLAIN_RANGE = (1e-4, 2.0**24)


def finite(features: Matrix) -> Matrix:
    """Make infinity a missing value, which in sparse data is zero. Copy only if there is one."""
    if isinstance(features, np.ndarray):
        infinite = np.isinf(features)
        return np.where(infinite, np.nan, features) if infinite.any() else features
    if np.isfinite(features.data).all():
        return features
    features = features.copy()
    features.data[~np.isfinite(features.data)] = 0
    return features


@tagged("codes")
@dataclass(frozen=True)
class Codes:
    """Numbers each category by its rank. A new level falls halfway between its neighbours."""

    levels: dict[int, Array]
    #: Centre and spread of each column of an awkward magnitude.
    rescaled: dict[int, tuple[float, float]]

    @classmethod
    def fit(cls, features: Matrix, categorical: tuple[int, ...]) -> Codes:
        if not isinstance(features, np.ndarray):
            return cls({}, {})
        features = finite(features)
        levels = {column: _known(features[:, column]) for column in categorical}
        size = np.maximum(np.fmax.reduce(features, axis=0), -np.fmin.reduce(features, axis=0))
        awkward = (size > PLAIN_RANGE[1]) | ((size > 0) & (size < PLAIN_RANGE[0]))
        rescaled = {
            int(column): _centre_and_spread(_known(features[:, column]))
            for column in np.flatnonzero(awkward)
            if column not in levels
        }
        return cls(levels, rescaled)

    def transform(self, features: Matrix) -> Matrix:
        features = finite(features)
        if not isinstance(features, np.ndarray):
            coded = features.copy()
            coded.data = coded.data.clip(-LARGEST, LARGEST)
            return coded.astype(np.float32, copy=False)
        plain = features.dtype == np.float32 and not self.levels and not self.rescaled
        if plain and not ((features > LARGEST).any() or (features < -LARGEST).any()):
            return features
        with np.errstate(over="ignore"):
            coded = features.astype(np.float32, order="C")
            for column, levels in self.levels.items():
                coded[:, column] = _rank(features[:, column], levels)
            for column, (centre, spread) in self.rescaled.items():
                coded[:, column] = (features[:, column] - centre) / spread
        return np.clip(coded, -LARGEST, LARGEST, out=coded)


def _known(values: Array) -> Array:
    return np.unique(values[~np.isnan(values)]).astype(float)


def _centre_and_spread(values: Array) -> tuple[float, float]:
    low, centre, high = np.quantile(values, (0.25, 0.5, 0.75))
    return float(centre), float(high - low) or 1.0


def _rank(values: Array, levels: Array) -> Array:
    below = np.searchsorted(levels, values)
    known = np.append(levels, np.nan)[below] == values
    return np.where(np.isnan(values), np.nan, below - 0.5 * ~known)


@tagged("fill_low")
@dataclass(frozen=True)
class FillLow:
    """Puts missing values below all others, where a tree can split them off."""

    fill: Array | None

    @classmethod
    def fit(cls, features: Matrix) -> FillLow:
        if not isinstance(features, np.ndarray):
            return cls(None)
        low = np.nan_to_num(np.fmin.reduce(features, axis=0))
        high = np.nan_to_num(np.fmax.reduce(features, axis=0))
        # Extra trees draw thresholds uniformly, so the gap must be a fair share of the range.
        return cls(low - np.where(high > low, (high - low) / 10, 1))

    def transform(self, features: Matrix) -> Matrix:
        if self.fill is None:
            return features
        missing = np.isnan(features)
        return np.where(missing, self.fill, features) if missing.any() else features
