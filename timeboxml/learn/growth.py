"""Tree ensembles that stop growing when their time or memory is spent."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

from timeboxml.arrays import Array, Matrix
from timeboxml.runtime.clock import Deadline, Stopwatch

#: A cautious rate for pickling a model, piping it to the parent and unpickling it.
TRANSFER_BYTES_PER_SECOND = 200e6
_NODE_BYTES = 64
_PROBE_ROWS = 2000


@dataclass(frozen=True)
class Allowance:
    """What one fit may spend."""

    seconds: float = math.inf
    until: Deadline = Deadline(math.inf)  # noqa: RUF009
    #: The most that the fitted model may take to predict one row.
    row_seconds: float = math.inf
    model_bytes: float = math.inf

    def start(self) -> Deadline:
        return min(self.until, Deadline.after(self.seconds))

    def divided(self, parts: int) -> Allowance:
        seconds = min(self.seconds, self.until.remaining) / parts
        return replace(
            self,
            seconds=seconds,
            row_seconds=self.row_seconds / parts,
            model_bytes=self.model_bytes / parts,
        )


def grow_forest(
    forest: Any, features: Matrix, labels: Array, weights: Array | None, allowance: Allowance
) -> Any:
    """Fit up to `forest.n_estimators` trees: the very ones that a single call would fit."""
    stop, watch = allowance.start(), Stopwatch()
    wanted = forest.n_estimators
    columns = features.tocsc() if hasattr(features, "tocsc") else features
    forest.set_params(warm_start=True, n_estimators=1).fit(columns, labels, sample_weight=weights)
    tree = forest.estimators_[0].tree_
    tree_bytes = tree.node_count * _NODE_BYTES + tree.value.nbytes
    shipping = tree_bytes / TRANSFER_BYTES_PER_SECOND
    wanted = int(min(wanted, allowance.model_bytes / tree_bytes))
    if math.isfinite(allowance.row_seconds):
        wanted = int(min(wanted, allowance.row_seconds / _tree_row_seconds(forest, features)))
    while (grown := forest.n_estimators) < wanted:
        affordable = (stop.remaining - grown * shipping) / (watch.seconds / grown + shipping)
        if affordable < 1:
            break
        # Half of what seems affordable, so that a slowdown is noticed in time.
        step = int(min(wanted - grown, 8 * grown, max(1, affordable / 2)))
        forest.set_params(n_estimators=grown + step).fit(columns, labels, sample_weight=weights)
    return forest


def _tree_row_seconds(forest: Any, features: Matrix) -> float:
    probe, tree = features[:_PROBE_ROWS], forest.estimators_[0]
    predict = getattr(tree, "predict_proba", tree.predict)
    timings = []
    for _ in range(2):
        watch = Stopwatch()
        predict(probe, check_input=False)
        timings.append(watch.seconds)
    return max(1e-9, min(timings) / int(probe.shape[0]))


def grow_boosting(
    booster: Any, features: Matrix, labels: Array, weights: Array | None, allowance: Allowance
) -> Any:
    """Fit scikit-learn's exact gradient boosting until one more round would be late."""
    stop, watch = allowance.start(), Stopwatch()

    def out_of_time(index: int, *_: object) -> bool:
        return stop.remaining < 1.2 * watch.seconds / (index + 1)

    return booster.fit(features, labels, sample_weight=weights, monitor=out_of_time)
