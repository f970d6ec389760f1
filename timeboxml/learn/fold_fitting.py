"""The worker's job in strategy `auto`: one family, on one view, on one split."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.learn.families import FAMILIES
from timeboxml.learn.growth import Allowance
from timeboxml.learn.kernels import MOST_EXACT_ROWS
from timeboxml.learn.lesson import Lesson
from timeboxml.learn.predictors import Predictor, Viewed
from timeboxml.learn.problem import Problem
from timeboxml.learn.screening import rank_columns
from timeboxml.learn.splits import Split
from timeboxml.learn.view_fitting import ViewSpec, filled, fit_view
from timeboxml.runtime.clock import Stopwatch


@dataclass(frozen=True)
class FoldResult:
    prediction: Array
    #: Pickled, so that the parent pays to unpack only the few that it uses. None if too large.
    model: bytes | None
    pickle_seconds: float
    rounds: int
    #: Without screening, which is done once per split.
    fit_seconds: float
    row_seconds: float
    ranking: Array | None


def screen(problem: Problem, split: Split) -> Array:
    truth = problem.target.take(split.fit).matrix()
    return rank_columns(problem.features_at(split.fit), truth, problem.seed)


def fit_family(
    problem: Problem,
    name: str,
    settings: dict[str, Any],
    split: Split,
    ranking: Array | None,
    allowance: Allowance,
    send_bytes: float,
) -> FoldResult:
    """`ranking` is the split's screening, if an earlier job has found it."""
    family, settings = FAMILIES[name], {**settings, "exact": problem.rows <= MOST_EXACT_ROWS}
    found = None
    if not ViewSpec.screens(settings, problem.columns):
        ranking = None
    elif ranking is None:
        ranking = found = problem.cache.get((split.name, "ranking"), lambda: screen(problem, split))
    view = fit_view(problem, ViewSpec.take_from(settings), split, ranking)
    view = view if family.takes_missing else filled(view)
    target, check = problem.target.take(split.fit), problem.target.take(split.score)
    # Fold models differ in their seeds too, so that their mean gains more.
    seed = problem.seed + int(split.score[:1].sum())
    watch = Stopwatch()
    model, rounds = family.teach(
        Lesson(
            view.fit,
            target,
            problem.weights_at(split.fit),
            view.score,
            check,
            settings,
            allowance,
            seed,
        )
    )
    fit_seconds = watch.seconds
    prediction = model.predict(view.score) if len(check) else np.empty((0, target.width))
    row_seconds = (view.score_seconds + watch.seconds - fit_seconds) / max(1, len(check))
    if not np.isfinite(prediction).all():
        raise ValueError("the model predicts NaN or infinity")
    packed, pickling = _packed(Viewed(view.transform, model), send_bytes)
    return FoldResult(
        prediction, packed, pickling, rounds, view.fit_seconds + fit_seconds, row_seconds, found
    )


def _packed(model: Predictor, limit: float) -> tuple[bytes | None, float]:
    watch = Stopwatch()
    packed = pickle.dumps(model, protocol=5)
    return packed if len(packed) <= limit else None, watch.seconds
