"""A small neural network, trained epoch by epoch until the validation rows or the clock stop it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from timeboxml.arrays import Array, Matrix
from timeboxml.models.family import FitArguments, Fitted, ModelFamily, Rows
from timeboxml.models.linear import Linear
from timeboxml.models.links import with_link
from timeboxml.models.space import Range
from timeboxml.runtime.clock import Stopwatch
from timeboxml.tags import tagged

MOST_EPOCHS = 200
#: After this many epochs without progress the step shrinks; the third time, training ends.
PATIENCE, STEP_DECAY, DECAYS = 4, 0.3, 2
#: A long table is trained on in slices, so that the clock is read often.
SLICE_ROWS = 20_000
#: The step also shrinks at these shares of the time, so that a run cut short has settled.
DECAY_SHARES = (0.7, 0.9)


@tagged("network")
@dataclass(frozen=True)
class Network:
    """Layers with rectified units between them."""

    layers: tuple[Linear, ...]

    @classmethod
    def of(cls, network: Any, precision: type) -> Network:
        pairs = zip(network.coefs_, network.intercepts_)
        return cls(tuple(Linear(w.astype(precision), b.astype(precision)) for w, b in pairs))

    def predict(self, features: Matrix) -> Array:
        for layer in self.layers[:-1]:
            features = layer.predict(features)
            np.maximum(features, 0, out=features)
        return self.layers[-1].predict(features)


def _epoch_rows(train: Rows, random: np.random.RandomState) -> Array:
    """Weights decide how often a row is drawn, since older releases train on none."""
    if train.weights is None:
        return random.permutation(len(train))[:SLICE_ROWS]
    return random.choice(
        len(train), min(len(train), SLICE_ROWS), p=train.weights / train.weights.sum()
    )


def _fit(given: FitArguments) -> Fitted:
    settings, train, target = given.settings, given.train, given.train.target
    stop, watch, random = given.allowance.start(), Stopwatch(), np.random.RandomState(given.seed)
    network = (MLPRegressor if target.is_regression else MLPClassifier)(
        hidden_layer_sizes=(settings["units"],) * settings["layers"],
        alpha=settings["l2"],
        learning_rate_init=settings["rate"],
        batch_size=int(np.clip(len(target) // 20, 1, 256)),
        random_state=random,
    )
    labels = target.values.astype(np.float32) if target.is_regression else target.values
    options = {} if target.is_regression else {"classes": np.arange(max(2, target.width))}
    best_loss, stale, decays, seconds = math.inf, 0, 0, stop.remaining
    # A slice of a long table shows less progress than a whole pass.
    patience = round(PATIENCE * math.sqrt(max(1, len(train) / SLICE_ROWS)))
    for epoch in range(1, settings.get("rounds", MOST_EPOCHS) + 1):
        rows = _epoch_rows(train, random)
        network.partial_fit(train.features[rows], labels[rows], **options)
        quick = with_link(Network.of(network, np.float32), target, given.loss)
        loss = given.validation_loss(quick) if given.validation else -epoch
        stale += 1
        if loss < best_loss or epoch == 1:
            best_loss, stale = loss, 0
            # Double precision gives the same predictions under any BLAS.
            best = Fitted(with_link(Network.of(network, float), target, given.loss), epoch)
        late = decays < DECAYS and watch.seconds > DECAY_SHARES[decays] * seconds
        if stale == patience or late:
            stale, decays = 0, decays + 1
            network._optimizer.learning_rate_init *= STEP_DECAY  # There is no public way.
        if decays > DECAYS or stop.remaining < watch.seconds / epoch:
            break
    return best


NETWORK = ModelFamily(
    "network",
    _fit,
    {
        "units": Range(32, 256, log=True, integer=True),
        "l2": Range(0.0001, 3, log=True),
        "rate": Range(0.001, 0.01, log=True),
    },
    takes_many_labels=True,
    prefers_folds=True,
    keeps_time=True,
)
