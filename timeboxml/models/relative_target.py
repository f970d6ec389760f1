"""A regression target relative to its baseline, and the models that need no learner at all."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from timeboxml.arrays import Array
from timeboxml.metrics.losses import Pinball, Squared
from timeboxml.models.baseline import Baseline, fit_baseline
from timeboxml.models.family import FitArguments, Fitted, ModelFamily, Rows
from timeboxml.models.predictors import Predictor, Prior, predicted
from timeboxml.models.target_form import ADDITIVE, MULTIPLICATIVE, RESIDUAL
from timeboxml.preprocessing.target_scaling import log_offset
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem
from timeboxml.validation.splits import Split
from timeboxml.validation.table import TableLike, TimeAxis, time_of

#: The level of the residuals is read from about so many rows at most.
RESIDUAL_ROWS = 8000


@tagged("relative_target")
@dataclass(frozen=True)
class RelativeTarget:
    baseline: Baseline
    #: If there is one, the baseline is of log(target + log_offset), and the learner gets a ratio.
    log_offset: float | None

    def relative(self, rows: Rows, time: TimeAxis) -> Rows:
        base, values, weights = self.baseline.at(time), rows.target.values, rows.weights
        if self.log_offset is None:
            return replace(rows, target=replace(rows.target, values=values - base))
        if len(rows):  # An error in the ratio costs more where the baseline is high.
            weights = np.exp(base - base.max()) * rows.relative_weights
            weights /= weights.mean()
        ratios = (values + self.log_offset) / np.exp(base)
        return replace(rows, target=replace(rows.target, values=ratios), weights=weights)

    def restored(self, time: TimeAxis, prediction: Array) -> Array:
        base = self.baseline.at(time)[:, None]
        if self.log_offset is None:
            return np.asarray(base + prediction)
        return np.asarray(np.exp(base) * prediction - self.log_offset)


@tagged("relative")
@dataclass(frozen=True)
class Relative:
    target: RelativeTarget
    model: Predictor
    reads_table = True

    def predict(self, rows: TableLike) -> Array:
        return self.target.restored(time_of(rows), predicted(self.model, rows))


def relative_to_baseline(
    problem: Problem, split: Split, given: FitArguments
) -> tuple[RelativeTarget | None, FitArguments]:
    """Fit a baseline if the target's form asks for one, and make the target relative to it."""
    form = given.target_form
    if form.baseline not in (ADDITIVE, MULTIPLICATIVE):
        return None, given
    time, values = problem.training_time(split.fit), given.train.target.values
    offset = (
        log_offset(values, Squared()) if form.baseline == MULTIPLICATIVE and values.any() else None
    )
    values = values if offset is None else np.log(values + offset)
    baseline = problem.cache.get(
        (split.name, form),
        lambda: fit_baseline(time, values, form.trend, form.seasons),
    )
    target = RelativeTarget(baseline, offset)
    # A difference has either sign, which the other losses cannot take.
    keeps_loss = offset is not None or isinstance(given.loss, Pinball)
    return target, replace(
        given,
        train=target.relative(given.train, time),
        validation=target.relative(given.validation, time_of(problem.table)[split.score]),
        loss=given.loss if keeps_loss else Squared(),
        cache_key=(*given.cache_key, form),
    )


def residual_level(
    problem: Problem, split: Split, given: FitArguments, model: Predictor
) -> RelativeTarget | None:
    """Fit an intercept correction: how each series' level has moved beyond what columns explain."""
    if given.target_form.baseline != RESIDUAL:
        return None
    random = np.random.default_rng(problem.seed)
    # Evenly spaced rows could all be of one series, or of one hour of the day.
    some = np.sort(random.permutation(len(split.fit))[:RESIDUAL_ROWS])
    errors = given.train.target.values[some] - model.predict(given.train.features[some])[:, 0]
    time = problem.training_time(split.fit[some])
    # Their mean stays out, as a model of a quantile is meant to miss it.
    baseline = fit_baseline(time, errors - errors.mean(), False, False)
    return RelativeTarget(baseline, None)


def _fit_constant(given: FitArguments) -> Fitted:
    return Fitted(Prior.fit(given.train.target, given.train.weights))


#: The baseline itself, with a constant for a learner.
DECOMPOSITION = ModelFamily(
    "decomposition", "trend and seasons", _fit_constant, takes_missing=True, cost_power=1.0
)
