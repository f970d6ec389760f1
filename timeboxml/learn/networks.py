"""A small neural network, trained epoch by epoch until the check rows or the clock stop it."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.utils.validation import has_fit_parameter

from timeboxml.arrays import Array, Matrix
from timeboxml.learn.lesson import Lesson, Taught
from timeboxml.learn.predictors import Predictor
from timeboxml.runtime.clock import Stopwatch

MOST_EPOCHS = 200
#: After this many epochs without progress the step shrinks; the third time, training ends.
PATIENCE, STEP_DECAY, DECAYS = 4, 0.3, 2
#: A long table is trained on in slices, so that the clock is read often.
SLICE_ROWS = 20_000


@dataclass(frozen=True)
class Unscaled:
    model: Predictor
    centre: float
    spread: float

    def predict(self, features: Matrix) -> Array:
        return self.centre + self.spread * self.model.predict(features)


def teach_network(lesson: Lesson) -> Taught:
    settings, target, stop, watch = (
        lesson.settings,
        lesson.target,
        lesson.allowance.start(),
        Stopwatch(),
    )
    random = np.random.RandomState(lesson.seed)
    network = (MLPRegressor if target.is_regression else MLPClassifier)(
        hidden_layer_sizes=(settings["units"],) * settings["layers"],
        alpha=settings["l2"],
        learning_rate_init=settings["rate"],
        batch_size=int(np.clip(len(target) // 20, 1, 256)),
        random_state=random,
    )
    model: Predictor = lesson.learned(network)
    labels, options = target.values, {}
    if target.is_regression:
        model = Unscaled(model, float(labels.mean()), float(labels.std()))
        labels = ((labels - labels.mean()) / labels.std()).astype(np.float32)
    else:
        options["classes"] = np.arange(max(2, target.width))
    weighted = lesson.weights is not None and has_fit_parameter(network, "sample_weight")
    best_loss, stale, decays = math.inf, 0, 0
    for epoch in range(1, settings.get("rounds", MOST_EPOCHS) + 1):
        rows = random.permutation(len(labels))[:SLICE_ROWS]
        if weighted and lesson.weights is not None:
            options["sample_weight"] = lesson.weights[rows]
        network.partial_fit(lesson.features[rows], labels[rows], **options)
        loss = lesson.check_loss(model) if lesson.has_check else -epoch
        stale += 1
        if loss < best_loss or epoch == 1:
            best_loss, stale = loss, 0
            best = (copy.deepcopy(network.coefs_), copy.deepcopy(network.intercepts_), epoch)
        elif stale == PATIENCE:
            stale, decays = 0, decays + 1
            network._optimizer.learning_rate_init *= STEP_DECAY  # There is no public way.
        if decays > DECAYS or stop.remaining < watch.seconds / epoch:
            break
    network.coefs_, network.intercepts_, epochs = best
    del network._optimizer  # Training state, three times the size of the model.
    return Taught(model, epochs)
