"""Kernel ridge regression on the labels, for every task at once."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from sklearn.metrics.pairwise import euclidean_distances

from timeboxml.arrays import Array, Matrix
from timeboxml.models.family import FitArguments, Fitted, ModelFamily
from timeboxml.models.space import Range
from timeboxml.tags import tagged

#: Up to here every row is a centre. The exact solution costs the cube of the rows.
MOST_EXACT_ROWS = 4500
#: With more rows, a random sample of this many are the centres.
SAMPLED_CENTRES = 1200
_BLOCK_ROWS = 1024


@tagged("kernel")
@dataclass(frozen=True)
class KernelModel:
    centres: Matrix
    #: The kernel is exp(-(distance / length) ** power): Gaussian at 2, exponential at 1.
    length: float
    power: float
    coefficients: Array
    offset: Array

    def kernel(self, features: Matrix) -> Array:
        values = euclidean_distances(
            features.astype(float), self.centres.astype(float), squared=True
        )
        values /= self.length**2
        if self.power != 2:
            np.power(values, self.power / 2, out=values)
        return np.asarray(np.exp(np.negative(values, out=values), out=values))

    def predict(self, features: Matrix) -> Array:
        starts = range(0, features.shape[0], _BLOCK_ROWS)
        parts = [self.kernel(features[at : at + _BLOCK_ROWS]) @ self.coefficients for at in starts]
        return np.asarray(np.vstack(parts) + self.offset)


def _fit(given: FitArguments) -> Fitted:
    train, settings = given.train, given.settings
    features, truth = train.features, train.target.matrix()
    rows, random = len(truth), np.random.default_rng(given.seed)
    weights = train.relative_weights
    offset = np.average(truth, axis=0, weights=weights)
    # By all rows, so that a refit is of the same kind as the fold models that were validated.
    exact = settings.get("table_rows", rows) <= MOST_EXACT_ROWS
    centres = features if exact else features[random.permutation(rows)[:SAMPLED_CENTRES]]
    sample = features[random.permutation(rows)[:200]]
    typical = float(np.sqrt(euclidean_distances(sample, squared=True).mean())) or 1.0
    shape = (centres, settings["length"] * typical, settings["power"])
    blank = KernelModel(*shape, np.empty(0), offset)
    system = blank.kernel(centres)
    if exact:
        system[np.diag_indices(rows)] += settings["ridge"] / np.maximum(weights, 1e-6)
        right = truth - offset
    else:
        system *= settings["ridge"]
        system[np.diag_indices(len(system))] += 1e-6
        right = np.zeros((len(system), truth.shape[1]))
        for at in range(0, rows, _BLOCK_ROWS):
            root = np.sqrt(weights[at : at + _BLOCK_ROWS, None])
            block = blank.kernel(features[at : at + _BLOCK_ROWS]) * root
            system += block.T @ block
            right += block.T @ ((truth[at : at + _BLOCK_ROWS] - offset) * root)
    coefficients = solve(system.T, right, assume_a="pos", overwrite_a=True, check_finite=False)
    return Fitted(KernelModel(*shape, coefficients, offset))


KERNEL_RIDGE = ModelFamily(
    "kernel_ridge",
    _fit,
    {"length": Range(0.15, 3, log=True), "power": Range(1, 2), "ridge": Range(0.003, 5, log=True)},
    takes_many_labels=True,
    gives_probabilities=False,
    cost_power=2.5,
)
