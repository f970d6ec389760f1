"""A neural network, trained epoch by epoch until the validation rows or the clock stop it.

Its parts follow RealMLP (Holzmuller et al. 2024): a learned gain and a periodic embedding for each
column, dropout, weight decay and a falling rate. The model is a running mean of the weights.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from timeboxml.arrays import Array, Matrix, row_blocks
from timeboxml.models.backpropagation import Backpropagation
from timeboxml.models.family import FitArguments, Fitted, ModelFamily, Rows
from timeboxml.models.links import link_for, raw_mean, with_link
from timeboxml.models.predictors import Linear
from timeboxml.models.space import Range
from timeboxml.models.stopping import StoppingLoss
from timeboxml.runtime.clock import Stopwatch
from timeboxml.tags import tagged

#: Training stops after this many epochs without progress, plus this share of the best epoch.
PATIENCE_EPOCHS, PATIENCE_SHARE = 6, 0.5
#: If the loss is then within this share of the best, the rate is first annealed to zero.
PLATEAU = 0.03
#: An epoch samples at most this many rows, so that the clock is read often.
SLICE_ROWS = 20_000
#: The rate is annealed to zero over this last share of the epochs or of the time.
COOLING_SHARE = 0.6
#: The running mean of the weights spans about this share of the steps so far, and is updated at
#: this interval of steps.
AVERAGED_SHARE, AVERAGED_EVERY = 0.15, 4
#: The running mean forgets at least this many times as fast as the weights decay, since older
#: weights no longer match the network.
FORGETTING_FACTOR = 3
#: Gains and frequencies are few and start far from their optimum, so they learn faster.
RATE_FACTORS = {"gains": 4.0, "frequencies": 4.0}
MOST_EMBEDDED_COLUMNS = 120
#: The activations of this many rows fit in the processor's cache.
_FORWARD_BLOCK_ROWS = 512


@tagged("periodic")
@dataclass(frozen=True)
class Periodic:
    """A periodic embedding, which appends mixtures of cosines of the chosen columns."""

    columns: Array
    frequencies: Array
    phases: Array
    mixing: Array

    def transform(self, features: Array) -> Array:
        waves = np.cos(features.T[self.columns][:, None] * self.frequencies + self.phases)
        return np.hstack([features, (self.mixing @ waves).reshape(-1, len(features)).T])


@tagged("network")
@dataclass(frozen=True)
class Network:
    """A multilayer perceptron with ReLU activations."""

    layers: tuple[Linear, ...]
    embedding: Periodic | None = None
    #: So many leading layers have gated units (ReGLU, Shazeer 2020): the ReLU of one half of their
    #: outputs multiplies the other half. Such products learn interactions of levels in few steps.
    gated: int = 0

    def predict(self, features: Matrix) -> Array:
        blocks = row_blocks(features.shape[0], _FORWARD_BLOCK_ROWS)
        return np.vstack([self._forward(features[rows]) for rows in blocks])

    def _forward(self, features: Matrix) -> Array:
        if self.embedding:
            features = self.embedding.transform(features)
        for at, layer in enumerate(self.layers[:-1]):
            features = layer.predict(features)
            if at < self.gated:
                gates, signals = np.hsplit(features, 2)
                features = np.maximum(gates, 0) * signals
            else:
                np.maximum(features, 0, out=features)
        return self.layers[-1].predict(features)


def _network(trained: Backpropagation, flat: Array) -> Network:
    values = trained.adam.named(flat.copy())
    values["weights 0"][: len(values["gains"])] *= values["gains"][:, None]
    layers = (Linear(values[f"weights {n}"], values[f"biases {n}"]) for n in range(trained.layers))
    waves = (values[name] for name in ("frequencies", "phases", "mixing"))
    embedding = Periodic(trained.embedded, *waves) if len(trained.embedded) else None
    return Network(tuple(layers), embedding, trained.gated)


def _untrained(given: FitArguments, random: np.random.Generator) -> Backpropagation:
    settings, features, target = given.settings, given.train.features, given.train.target
    embedded = np.empty(0, dtype=int)
    if settings["frequency"] and isinstance(features[:1], np.ndarray):
        ranked = np.sort(features[:: 1 + len(features) // 2000], axis=0)
        embedded = np.flatnonzero((ranked[1:] != ranked[:-1]).sum(axis=0) > 1)
        embedded = embedded[: 0 if len(embedded) > MOST_EMBEDDED_COLUMNS else None]
    start = raw_mean(target, given.train.weights)
    sizes = [features.shape[1], *[settings["units"]] * settings["layers"], target.width]
    return Backpropagation(sizes, embedded, settings, start, random)


def _batches(train: Rows, random: np.random.Generator, size: int) -> list[Array]:
    rows = random.permutation(len(train))[:SLICE_ROWS]
    return np.array_split(rows, max(1, len(rows) // size))


def _fit(given: FitArguments) -> Fitted:
    settings, train, target = given.settings, given.train, given.train.target
    stop, watch, random = given.allowance.start(), Stopwatch(), np.random.default_rng(given.seed)
    trained, link = _untrained(given, random), link_for(target, given.loss)
    adam, seconds, epochs = trained.adam, max(stop.remaining, 1e-9), settings["epochs"]
    epochs = given.rounds or epochs
    cooling = COOLING_SHARE * epochs
    rates, decays = np.full_like(adam.flat, settings["rate"]), np.zeros_like(adam.flat)
    for name in adam.values:
        adam.named(rates)[name][:] *= RATE_FACTORS.get(name, 1)
        adam.named(decays)[name][:] = (
            name.startswith("weights") * settings["decay"] * settings["rate"]
        )
    weights, forgetting = train.relative_weights, FORGETTING_FACTOR * float(decays.max())
    size = int(np.clip(len(train) // 12, 16, settings["batch"]))
    averaged, best_loss, best_epoch = adam.flat.copy(), math.inf, 1
    truth, cooled, loss_of = target.matrix().astype(np.float32), False, StoppingLoss(given)
    # A slice of a long table shows less progress than a whole pass.
    patience = PATIENCE_EPOCHS * math.sqrt(max(1, len(train) / SLICE_ROWS))
    for epoch in range(1, epochs + 1):
        for at, rows in enumerate(batches := _batches(train, random, size)):
            epochs_left = epochs - (epoch - 1 + at / len(batches))
            heat = min(epochs_left / cooling, (1 - watch.seconds / seconds) / COOLING_SHARE)
            pace = min(1, max(0.02, heat), (adam.steps + 1) / 10)
            shares = (weights[rows] / len(rows)).astype(np.float32)
            trained.compute_gradients(
                train.features[rows], truth[rows], shares, link, settings["dropout"]
            )
            adam.step(rates * pace)
            if adam.steps % AVERAGED_EVERY == 1:
                adam.flat *= 1 - decays * (AVERAGED_EVERY * pace)
                share = max(1 / (AVERAGED_SHARE * adam.steps), forgetting)
                averaged += (adam.flat - averaged) * min(1, AVERAGED_EVERY * share)
        quick = with_link(_network(trained, averaged), target, given.loss)
        loss = loss_of(quick.predict(given.validation.features)) if given.validation else -epoch
        if loss < best_loss or epoch == 1:
            # Double precision gives the same predictions under any BLAS.
            best_loss, best_epoch, best = loss, epoch, averaged.astype(float)
            needed = watch.seconds
        stale = not cooled and epoch - best_epoch > patience + PATIENCE_SHARE * best_epoch
        if stale and pace == 1 and loss < (1 + PLATEAU) * best_loss:
            # The loss has levelled off without overfitting, so a lower rate may reduce it further.
            cooling, cooled, stale = min(epochs - epoch, epoch), True, False
            epochs = epoch + cooling
        if stale or epoch == epochs or stop.remaining < watch.seconds / epoch:
            break
    model = with_link(_network(trained, best), target, given.loss)
    return Fitted(model, best_epoch, surplus_seconds=watch.seconds - needed)


NETWORK = ModelFamily(
    "network",
    "neural network",
    _fit,
    {
        "units": Range(32, 256, log=True, integer=True),
        "rate": Range(0.001, 0.02, log=True),
        "decay": Range(0.01, 3, log=True),
        "dropout": Range(0, 0.5),
    },
    defaults={
        "layers": 2,
        "epochs": 150,
        "batch": 256,
        "frequency": 0,
        "waves": 8,
        "soap": False,
        "gated": 0,
    },
    variants={"gated": "gated units"},
    effort={"units": 1.5, "epochs": 1.5},
    reads_batches=True,
    takes_many_labels=True,
    gains_from_bagging=True,
    keeps_time=True,
)
