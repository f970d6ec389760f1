"""A Gaussian process that keeps no rows. Its points are means of several, or made from those."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from sklearn.metrics.pairwise import euclidean_distances

from timeboxml.arrays import Array
from timeboxml.models.kernel_ridge import KernelModel
from timeboxml.models.local_linear import LocalLinear
from timeboxml.models.merging import group_means, near_groups
from timeboxml.models.predictors import Blend, Predictor
from timeboxml.privacy import FEWEST_SHARING

#: Up to so many distinct rows, one kernel has centres enough for all detail.
MOST_DENSE_ROWS, MOST_DENSE_CENTRES = 1500, 2400
#: Each mean then gives so many centres: the more if the noise is under `LITTLE_NOISE`.
CENTRES_PER_MEAN, LITTLE_NOISE = (4, 12), 0.01
#: They lie about this share of the way to so many of its nearest means.
REACH, NEAREST_MEANS = 0.3, 10
#: They also scatter by this share of the rows' spread within their groups.
SCATTER = 0.5
#: Of the variance that the centres miss: the shares that are tried as further noise.
MISSED_SHARES = (0.0, 0.1, 1.0)
#: With more rows: a bound on the rows times the square of the coarse kernel's centres.
COARSE_WORK = 5e9
#: Detail is not fitted if its variance is under this share of the noise.
LEAST_DETAIL = 0.02
_JITTER, _PROBED_ROWS = 1e-8, 200


def dense_process(
    unsolved: KernelModel, truth: Array, noise: Array, random: np.random.Generator
) -> KernelModel:
    """The subset of regressors, at the noise that predicts left-out rows best.

    `unsolved` has the rows as its centres, and `truth` is their targets less its offset.
    """
    points = unsolved.centres
    each = CENTRES_PER_MEAN[int(np.median(noise) < LITTLE_NOISE)]
    each = min(each, MOST_DENSE_CENTRES * FEWEST_SHARING // len(points))
    model = replace(unsolved, centres=_around_means(points, each, random))
    root, whitened, missed = _whitened(model, points)
    covariance, options = whitened.T @ whitened, []
    for share in MISSED_SHARES:
        lower = cholesky(covariance + np.diag(noise + share * missed), lower=True)
        inverse = lapack.dtrtri(lower, lower=True)[0]
        dual = inverse.T @ (inverse @ truth)
        errors = np.abs(dual).sum(axis=1) / np.square(inverse).sum(axis=0)
        options.append((float(np.average(errors, weights=1 / noise)), dual))
    dual = min(options, key=lambda option: option[0])[1]
    return replace(model, coefficients=solve_triangular(root.T, whitened @ dual))


def layered_process(unsolved: KernelModel, truth: Array, noise: Array) -> Predictor:
    """A kernel on the means of large groups, and local functions for what that leaves."""
    points = unsolved.centres
    fine = group_means(points, near_groups(points))
    size = math.ceil(len(points) / FEWEST_SHARING / math.sqrt(COARSE_WORK / len(points)))
    model = replace(unsolved, centres=group_means(fine, near_groups(fine, size)))
    missed = _whitened(model, points[:_PROBED_ROWS])[2]
    coarse = model.regressed(points, truth, 1 / (noise + missed), 1.0)
    if missed < LEAST_DETAIL * np.median(noise) or len(fine) < 2:
        return coarse
    residuals = truth + coarse.offset - coarse.predict(points)
    detail = LocalLinear.fit(fine, points, residuals, noise, model.power, missed)
    return Blend((coarse, detail), (1.0, 1.0))


def _around_means(points: Array, each: int, random: np.random.Generator) -> Array:
    """Means and random points around them. No more of the rows goes in than each axis's spread."""
    means = group_means(points, groups := near_groups(points))
    nearest = np.argsort(euclidean_distances(means), axis=1)[:, 1 : 1 + NEAREST_MEANS]
    shares = random.normal(0, REACH / NEAREST_MEANS**0.5, (each - 1, *nearest.shape))
    steps = np.einsum("pij,ijk->pik", shares, means[nearest] - means[:, None])
    steps += random.normal(0, SCATTER * (points - means[groups]).std(axis=0), steps.shape)
    return np.vstack([means, *means + steps])


def _whitened(model: KernelModel, points: Array) -> tuple[Array, Array, float]:
    """The root of the centres' kernel, the points in its basis, and the variance that it misses."""
    system = model.kernel(model.centres)
    # Rounding gives a centre a distance from itself, which a rough kernel magnifies.
    np.fill_diagonal(system, 1 + _JITTER + 1e-10 ** (model.power / 2))
    root = cholesky(system, lower=True)
    whitened = solve_triangular(root, model.kernel(points).T, lower=True)
    return root, whitened, max(0.0, 1 - float(np.square(whitened).sum(axis=0).mean()))
