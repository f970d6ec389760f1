"""The duplicate-row lookup without an entry for any row.

Distinct rows are dealt by their hashes into groups. Each group keeps one linear function of a
hash's bits, fitted to all its rows, so every stored number mixes them all. The function answers
for a row that is given whole, and holds no list of hashes or of labels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array
from timeboxml.ensemble.duplicates import DuplicateLookup, row_keys
from timeboxml.tags import tagged

#: Half as many as a hash has bits, so that their equations are far from dependent.
GROUP_ROWS = 32
#: Coefficients are rounded to these steps, so that a test of a row is no surer than it must be.
CHECK_STEP, VALUE_STEP = 2.0**-17, 2.0**-10
#: Five times the check's rounding error. About one new row in 20,000 passes by chance.
TOLERANCE = 9e-5
#: A cautious time to fit it, for each distinct row.
ROW_SECONDS = 4e-6
_BLOCK_GROUPS, _BLOCK_ROWS = 256, 4096


@tagged("merged_lookup")
@dataclass(frozen=True)
class MergedLookup:
    #: Ascending: where one group's hashes end and the next one's begin.
    bounds: Array
    #: By group and bit. They give a training row 1, the weight of its labels, and their mean.
    coefficients: Array
    #: By output: the least mean, and the range of the means.
    low: Array
    span: Array
    most_trust: float
    #: By output: a match that would move a prediction further is taken for chance.
    reach: Array
    sums_to_one: bool

    @classmethod
    def of(cls, lookup: DuplicateLookup, reach: Array, sums_to_one: bool) -> MergedLookup:
        keys, weights = lookup.keys, lookup.sums[:, -1:]
        means = lookup.sums[:, :-1] / np.maximum(weights, 1e-300)
        # Rounded outwards, as the ends would be two rows' labels.
        step = 2.0 ** np.floor(np.log2(np.maximum(np.ptp(means, axis=0), 1e-300)) - 3)
        low = np.floor(means.min(axis=0) / step) * step
        span = np.maximum(np.ceil(means.max(axis=0) / step) * step - low, step)
        trust = weights / (weights + lookup.strength)
        wanted = np.hstack([np.ones_like(trust), trust, (means - low) / span])
        count = math.ceil(len(keys) / GROUP_ROWS)
        starts = np.arange(count + 1) * len(keys) // count
        # A shorter group repeats its last row, which the small ridge makes harmless.
        rows = np.minimum(starts[:-1, None] + np.arange(GROUP_ROWS), starts[1:, None] - 1)
        parts = []
        for start in range(0, count, _BLOCK_GROUPS):
            own = rows[start : start + _BLOCK_GROUPS]
            signs = _signs(keys[own])
            turned = signs.transpose(0, 2, 1)
            system = signs @ turned + 1e-7 * np.eye(GROUP_ROWS)
            parts.append(turned @ np.linalg.solve(system, wanted[own]))
        steps = np.array([CHECK_STEP] + [VALUE_STEP] * (wanted.shape[1] - 1))
        coefficients = ((np.concatenate(parts) / steps).round() * steps).astype(np.float32)
        below, above = keys[starts[1:-1] - 1], keys[starts[1:-1]]
        bounds = above - (above - below) // np.uint64(2)
        return cls(bounds, coefficients, low, span, float(trust.max()), reach, sums_to_one)

    def informed(self, features: Array, prediction: Array) -> Array:
        keys, informed = row_keys(features), prediction.copy()
        for start in range(0, len(keys), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            own = keys[rows]
            coefficients = self.coefficients[np.searchsorted(self.bounds, own, side="right")]
            answers = np.einsum("ij,ijk->ik", _signs(own), coefficients)
            means = self.low + self.span * answers[:, 2:].clip(0, 1)
            if self.sums_to_one:
                means = (means + 1e-12) / (means + 1e-12).sum(axis=1, keepdims=True)
            moves = means - prediction[rows]
            found = (abs(answers[:, 0] - 1) < TOLERANCE) & (abs(moves) <= self.reach).all(axis=1)
            informed[rows] += found[:, None] * answers[:, 1:2].clip(0, self.most_trust) * moves
        return informed


def _signs(keys: Array) -> Array:
    """A hash's bits as 1 and -1, after mixing it again: a group shares the leading ones."""
    for factor in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
        keys = (keys ^ (keys >> np.uint64(31))) * np.uint64(factor)
    return np.asarray(1.0 - 2.0 * np.unpackbits(keys.astype("<u8")[..., None].view(np.uint8), -1))
