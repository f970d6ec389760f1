"""A network's weights while they are trained, and one step of training."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from timeboxml.arrays import Array, Matrix, Transform
from timeboxml.models.adam import Adam
from timeboxml.models.soap import Soap


class Backpropagation:
    """A network in training: periodic embeddings (Gorishniy et al. 2022), then ReLU layers."""

    def __init__(
        self,
        sizes: list[int],
        embedded: Array,
        settings: Mapping[str, Any],
        start: Array,
        random: np.random.Generator,
    ) -> None:
        """`sizes` has the layers' widths from input to output, and `start` the output biases."""
        count, self.layers = len(embedded), len(sizes) - 1
        waves = settings["waves"]
        # Each embedded column becomes `waves` cosines, which are mixed into `width` features.
        width = round(math.sqrt(waves))
        values = {
            "gains": np.ones(sizes[0]),
            "frequencies": random.normal(0, settings["frequency"], (count, waves, 1)),
            "phases": random.uniform(-np.pi, np.pi, (count, waves, 1)),
            "mixing": random.normal(0, waves**-0.5, (count, width, waves)),
        }
        sizes = [sizes[0] + count * width, *sizes[1:]]
        self.gated = min(settings["gated"], self.layers - 1)
        for at, (inputs, units) in enumerate(zip(sizes, sizes[1:])):
            last, shape = at == self.layers - 1, (inputs, 2 * units if at < self.gated else units)
            spread = (0.3 if last else 1) / math.sqrt(shape[0])
            values[f"weights {at}"] = random.normal(0, spread, shape)
            values[f"biases {at}"] = start if last else random.normal(0, 0.1, shape[1])
        hidden = [f"weights {at}" for at in range(self.layers - 1)]
        self.adam = Soap(values, hidden) if settings["soap"] else Adam(values, np.float32)
        self.embedded, self._random = embedded, random

    def compute_gradients(
        self, features: Matrix, truth: Array, weights: Array, link: Transform | None, dropout: float
    ) -> None:
        """Backpropagate squared error or, under a link, log loss. `weights` sum to about 1."""
        values, gradients = self.adam.values, self.adam.gradients
        dense, inputs = isinstance(features, np.ndarray), [features]
        if dense:
            columns = np.ascontiguousarray(features.T[self.embedded])[:, None]
            angles = columns * values["frequencies"] + values["phases"]
            waves = np.cos(angles)
            mixed = (values["mixing"] @ waves).reshape(-1, len(features))
            inputs = [np.hstack([features * values["gains"], mixed.T])]
        halves: list[tuple[Array, Array]] = []
        for at in range(self.layers):
            raw = inputs[-1] @ values[f"weights {at}"]
            raw += values[f"biases {at}"]
            if at < self.layers - 1:
                if at < self.gated:
                    gates, signals = np.hsplit(raw, 2)
                    halves.append((np.maximum(gates, 0), signals))
                    raw = halves[at][0] * signals
                else:
                    np.maximum(raw, 0, out=raw)
                if dropout:
                    draws = self._random.bit_generator.random_raw(raw.size // 8 + 1).view(np.uint8)
                    raw *= draws[: raw.size].reshape(raw.shape) >= round(256 * dropout)
                    raw /= 1 - dropout
                inputs.append(raw)
        # The bounds avoid subnormal numbers, which are slow.
        error = (link.transform(raw.clip(-25, 25)) if link else raw) - truth
        error *= weights[:, None]
        ones = np.ones(len(error), error.dtype)
        for at in reversed(range(self.layers)):
            gradients[f"weights {at}"][:] = inputs[at].T @ error
            gradients[f"biases {at}"][:] = ones @ error  # Several times faster than a sum.
            if at or dense:
                error = error @ values[f"weights {at}"].T
            if at:
                error *= inputs[at] != 0
            if at and dropout:
                error /= 1 - dropout
            if 0 < at <= self.gated:
                gates, signals = halves[at - 1]
                error = np.hstack([error * signals, error * gates])
        if not dense:
            gradients["gains"][:] = 0
            return
        gradients["gains"][:] = np.einsum("ij,ij->j", error[:, : features.shape[1]], features)
        by_mixed = np.ascontiguousarray(error[:, features.shape[1] :].T)
        by_mixed = by_mixed.reshape(*values["mixing"].shape[:2], len(features))
        gradients["mixing"][:] = by_mixed @ waves.transpose(0, 2, 1)
        by_angle = values["mixing"].transpose(0, 2, 1) @ by_mixed
        by_angle *= np.sin(angles, out=angles)
        gradients["phases"][:] = -by_angle.sum(axis=2, keepdims=True)
        gradients["frequencies"][:] = -by_angle @ columns.transpose(0, 2, 1)
