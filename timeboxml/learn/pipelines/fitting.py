"""Fitting a pipeline in a worker, sharing the preprocessing that it has in common with others."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from timeboxml.arrays import Array, Matrix
from timeboxml.learn.pipelines.calls import Call, realise, source
from timeboxml.learn.predictors import Learned, Predictor, Viewed
from timeboxml.learn.problem import Problem
from timeboxml.learn.splits import Split
from timeboxml.runtime.clock import Stopwatch


class _Prefix(NamedTuple):
    transformers: tuple[Any, ...]
    fit: Matrix
    score: Matrix
    #: What the steps cost when they were first run, since a refit will pay for them again.
    fit_seconds: float
    score_seconds: float


@dataclass(frozen=True)
class FoldFit:
    model: Predictor
    prediction: Array
    fit_seconds: float
    row_seconds: float


@dataclass(frozen=True)
class CrossValidation:
    #: One of each per fold that was run.
    scores: tuple[float, ...]
    predictions: tuple[Array, ...]
    fit_seconds: float
    row_seconds: float
    #: The last fold's model, pickled, if the pipeline was good enough to be worth sending.
    model: bytes | None


def fit_pipeline(problem: Problem, steps: list[Call], split: Split) -> FoldFit:
    prefix = _prefix(problem, steps[:-1], split)
    learner, target, watch = realise(steps[-1]), problem.target.take(split.fit), Stopwatch()
    weighted = problem.weights is not None and _takes_weights(learner)
    options = {"sample_weight": problem.weights_at(split.fit)} if weighted else {}
    learner.fit(prefix.fit, target.values, **options)
    fit_seconds = watch.seconds
    model: Predictor = Learned(learner, target.task, target.width)
    prediction = model.predict(prefix.score) if len(split.score) else np.empty((0, target.width))
    if not np.isfinite(prediction).all():
        raise ValueError("the pipeline predicts NaN or infinity")
    score_seconds = prefix.score_seconds + watch.seconds - fit_seconds
    for transformer in reversed(prefix.transformers):
        model = Viewed(transformer, model)
    row_seconds = score_seconds / max(1, len(split.score))
    return FoldFit(model, prediction, prefix.fit_seconds + fit_seconds, row_seconds)


def cross_validate(
    problem: Problem, steps: list[Call], splits: list[Split], hopeless: float, best: float
) -> CrossValidation:
    """Stop after a first fold that scores under `hopeless`. Send a model if it beats `best`."""
    scores, predictions, fit_seconds, row_seconds = [], [], [], []
    for split in splits:
        fold = fit_pipeline(problem, steps, split)
        scores.append(problem.score(split.score, fold.prediction))
        predictions.append(fold.prediction.astype(np.float32))
        fit_seconds.append(fold.fit_seconds)
        row_seconds.append(fold.row_seconds)
        if scores[0] < hopeless:
            break
    leads = len(scores) == len(splits) and np.mean(scores) > best
    model = pickle.dumps(fold.model, protocol=5) if leads else None
    return CrossValidation(
        tuple(scores), tuple(predictions), max(fit_seconds), max(row_seconds), model
    )


def _takes_weights(learner: Any) -> bool:
    inner = learner.estimator if has_fit_parameter(learner, "options") else learner
    return has_fit_parameter(inner, "sample_weight") and not hasattr(inner, "estimators")


def _prefix(problem: Problem, steps: list[Call], split: Split) -> _Prefix:
    if not steps:
        return _Prefix((), problem.features_at(split.fit), problem.features[split.score], 0.0, 0.0)

    def extend() -> _Prefix:
        before = _prefix(problem, steps[:-1], split)
        transformer, watch = realise(steps[-1]), Stopwatch()
        fitted = transformer.fit_transform(before.fit, problem.target.values[split.fit])
        fit_seconds = watch.seconds
        scored = transformer.transform(before.score) if len(split.score) else before.score
        return _Prefix(
            (*before.transformers, transformer),
            fitted,
            scored,
            before.fit_seconds + fit_seconds,
            before.score_seconds + watch.seconds - fit_seconds,
        )

    return problem.cache.get((split.name, source(steps)), extend)
