"""Learning from the out-of-fold errors where a regression is noisy."""

from __future__ import annotations

import math

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from timeboxml.arrays import Array
from timeboxml.inspection.columns import dense
from timeboxml.inspection.intervals import Intervals, NoiseModel
from timeboxml.models.predictors import Blend
from timeboxml.models.tree_import import from_sklearn
from timeboxml.preprocessing.codes import Codes, FillLow
from timeboxml.preprocessing.steps import Chain
from timeboxml.runtime.clock import Deadline
from timeboxml.validation.problem import Problem

KEPT_ERRORS = 1999
FEWEST_ROWS, MOST_ROWS, MOST_INPUTS = 100, 10_000, 24
PARTS, TREES_PER_PART, MOST_LEAVES, LEAF_ROWS = 4, 8, 48, 15
#: Of the mean error: added to every row's, so that no interval shrinks to nothing by chance.
FLOOR = 0.05
#: A cautious time for one value to go into the forests, and for starting them.
_VALUE_SECONDS, _START_SECONDS = 3e-6, 0.08
_LEAF_BYTES = 24
#: With so many rows and none below zero, the target is taken for an amount.
_ROWS_FOR_SIGN = 100


def fit_intervals(
    problem: Problem, rows: Array, prediction: Array, places: Array, deadline: Deadline, room: float
) -> Intervals:
    """`places` are the matrix's columns, the likeliest first. It takes about `room` bytes."""
    places, random = places[:MOST_INPUTS], np.random.default_rng(problem.seed)
    affordable = (deadline.remaining - _START_SECONDS) / (_VALUE_SECONDS * (len(places) + 4))
    leaves = int(min(MOST_LEAVES, room / 2 / (PARTS * TREES_PER_PART * _LEAF_BYTES)))
    errors, noise = problem.target.values[rows] - prediction[:, 0], None
    if min(len(rows), affordable) >= FEWEST_ROWS and leaves > 1 and errors.any():
        some = random.permutation(len(rows))[: int(min(MOST_ROWS, affordable))]
        noise, errors = _noise_model(problem, rows[some], prediction[some], places, leaves)
    errors, kept = np.sort(errors), int(min(KEPT_ERRORS, max(199, room / 16)))
    if len(errors) > kept:
        errors = np.quantile(errors, np.arange(1, kept + 1) / (kept + 1))
    positive = problem.rows >= _ROWS_FOR_SIGN and problem.target.values.min() >= 0
    return Intervals(errors, noise, 0.0 if positive else -math.inf)


def _noise_model(
    problem: Problem, rows: Array, prediction: Array, places: Array, leaves: int
) -> tuple[NoiseModel, Array]:
    """Also returns each row's error over the noise that a forest without that row expects."""
    errors = problem.target.values[rows] - prediction[:, 0]
    inputs = np.hstack([dense(problem.features[rows], places), prediction])
    codes = Codes.fit(inputs, ())
    encoder = Chain((codes, FillLow.fit(codes.transform(inputs))))
    inputs, unit = encoder.transform(inputs), float(np.abs(errors).mean()) or 1.0
    part = np.arange(len(rows)) % PARTS
    if problem.groups is not None and len(np.unique(problem.groups[rows])) >= PARTS:
        part = np.unique(problem.groups[rows], return_inverse=True)[1] % PARTS
    forests, scales = [], np.empty(len(rows))
    for number in range(PARTS):
        forest = ExtraTreesRegressor(
            TREES_PER_PART,
            max_leaf_nodes=leaves,
            min_samples_leaf=LEAF_ROWS,
            random_state=problem.seed + number,
        ).fit(inputs[part != number], np.abs(errors[part != number]) / unit)
        trees = from_sklearn(
            forest.estimators_,
            lambda values: values.reshape(len(values), 1) / TREES_PER_PART,
            np.array([FLOOR]),
        )
        scales[part == number] = unit * trees.predict(inputs[part == number])[:, 0]
        forests.append(trees)
    blend = Blend(tuple(forests), (unit / PARTS,) * PARTS)
    return NoiseModel(places, encoder, blend), errors / scales
