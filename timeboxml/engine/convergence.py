"""The test by which a fit without a budget ends its search once more trials would not pay."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from timeboxml.arrays import Array, spread_rows, weights_at
from timeboxml.engine.evaluator import Evaluator
from timeboxml.runtime.clock import Stopwatch

#: The portfolio has tried each kind of model by this trial, so no search is done before it.
FEWEST_TRIALS = 10
#: A fall in the loss counts as a gain if it exceeds both this share of the loss and this many
#: standard errors of the fall.
LEAST_GAIN_SHARE, LEAST_STANDARD_ERRORS = 0.005, 1.0
_COMPARED_VALUES = 100_000


class Convergence:
    """Says that a search is done when the second half of its time gained no more than noise.

    Gains fall as a search goes on, so doubling its time again would gain even less.
    """

    def __init__(self, evaluator: Evaluator, blended: Callable[[], Array | None]) -> None:
        """`blended` returns the blend's out-of-fold prediction, or None while there is no blend."""
        self._session, self._blended = evaluator.session, blended
        self._loss, truth = evaluator.problem.metric.blend_loss, evaluator.truth.matrix()
        self._some = spread_rows(truth, _COMPARED_VALUES)
        self._truth, self._weights = truth[self._some], weights_at(evaluator.weights, self._some)
        #: Trials from a checkpoint are not counted, so that a resumed search gets its turn.
        self._earlier = self._heard = len(evaluator.stored_trials(with_models=False))
        self._watch = Stopwatch()
        #: Snapshots of the elapsed seconds and each row's loss. Of those from the first half of the
        #: search, only the latest is kept.
        self._history: list[tuple[float, Array]] = []

    def is_reached(self) -> bool:
        """Return whether the search is done, and record that. Only a new trial changes it."""
        recorder = self._session.recorder
        heard = len(recorder.record.trials)
        if heard > self._heard and (prediction := self._blended()) is not None:
            self._heard, has_levelled = heard, self._has_levelled_off(prediction)
            is_done = has_levelled and heard - self._earlier >= FEWEST_TRIALS
            if is_done != recorder.record.converged:
                recorder.set(converged=is_done)
        return recorder.record.converged

    def _has_levelled_off(self, prediction: Array) -> bool:
        seconds, history = self._watch.seconds, self._history
        losses = self._loss.cells(self._truth, prediction[self._some]).mean(axis=1)
        history.append((seconds, losses if self._weights is None else losses * self._weights))
        while len(history) > 2 and history[1][0] <= seconds / 2:
            del history[0]
        (then, before), (_, now) = history[0], history[-1]
        return then <= seconds / 2 and not _is_gain(before, now)


def _is_gain(before: Array, after: Array) -> bool:
    """Return whether the rows' losses have fallen by a notable share, and by more than noise."""
    falls = before - after
    noise = LEAST_STANDARD_ERRORS * falls.std() / math.sqrt(len(falls))
    return bool(falls.mean() > max(noise, LEAST_GAIN_SHARE * np.mean(after)))
