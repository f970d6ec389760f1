"""scikit-learn's histogram boosting, stopped by the validation rows or the clock."""

from __future__ import annotations

import math

from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

from timeboxml.metrics.losses import Deviance, Pinball
from timeboxml.models import boosting
from timeboxml.models.family import FitArguments, Fitted, ModelFamily
from timeboxml.models.links import with_link
from timeboxml.models.tree_import import from_hist_boosting
from timeboxml.runtime.clock import Stopwatch


def _fit(given: FitArguments) -> Fitted:
    settings, train, stop, watch = given.settings, given.train, given.allowance.start(), Stopwatch()
    regression = train.target.is_regression
    booster = (HistGradientBoostingRegressor if regression else HistGradientBoostingClassifier)(
        learning_rate=settings["rate"],
        max_leaf_nodes=settings["leaves"],
        min_samples_leaf=boosting.leaf_rows(given),
        l2_regularization=settings["l2"],
        max_bins=boosting.bins(given),
        early_stopping=False,
        warm_start=True,
        random_state=given.seed,
    )
    if "max_features" in booster.get_params():
        booster.set_params(max_features=float(settings["columns"]))
    if isinstance(given.loss, Pinball):
        booster.set_params(loss="quantile", quantile=given.loss.quantile)
    elif isinstance(given.loss, Deviance):
        booster.set_params(loss="poisson")
    most, best_loss = boosting.most_rounds(given), math.inf
    rounds, fitted, binning = min(most, 4), 0, 0.0
    while rounds > fitted:
        booster.set_params(max_iter=rounds)
        booster.fit(train.features, train.target.values, sample_weight=train.weights)
        model = with_link(from_hist_boosting(booster, rounds), train.target, given.loss)
        loss = given.validation_loss(model) if given.validation else -rounds
        if fitted and loss >= best_loss - boosting.least_gain(given):
            break
        best_loss, best = loss, Fitted(model, rounds)
        # Every call bins the data again, so the steps grow, and the first call prices that.
        binning, fitted = binning or watch.seconds / 2, rounds
        affordable = (stop.remaining - binning) * fitted / max(watch.seconds - binning, 1e-9)
        rounds += int(min(most - fitted, max(2 / settings["rate"], fitted / 2), affordable))
    return best


HIST_BOOSTING = ModelFamily(
    "hist_boosting",
    _fit,
    boosting.SPACE,
    boosting.EFFORT,
    boosting.LOSSES,
    takes_missing=True,
    prefers_folds=True,
    keeps_time=True,
    uses_threads=True,
)
