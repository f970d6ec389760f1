"""Adam (Kingma and Ba 2015) on named arrays that share one buffer, so a step is a few passes."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from timeboxml.arrays import Array

MEAN_MEMORY, SQUARE_MEMORY = 0.9, 0.97
#: Added to every slope. It keeps the moments of an idle weight from going subnormal, which is slow.
_FLOOR = 1e-12


class Adam:
    def __init__(self, start: Mapping[str, Array], precision: type = float) -> None:
        self._shapes = {name: np.shape(value) for name, value in start.items()}
        self.flat: Array = np.concatenate([np.ravel(v) for v in start.values()]).astype(precision)
        self._slope, self._mean, self._square = (np.zeros_like(self.flat) for _ in range(3))
        #: Write every one of `slopes`, then `step` moves `values`.
        self.values, self.slopes = self.named(self.flat), self.named(self._slope)
        self.steps = 0

    def named(self, flat: Array) -> dict[str, Array]:
        ends = np.cumsum([math.prod(shape) for shape in self._shapes.values()])
        parts = zip(self._shapes.items(), np.split(flat, ends[:-1]))
        return {name: part.reshape(shape) for (name, shape), part in parts}

    def step(self, rate: float | Array) -> None:
        """The rate is one number, or one for each of `flat`."""
        self.steps += 1
        slope, mean, square = self._slope, self._mean, self._square
        slope += _FLOOR
        mean *= MEAN_MEMORY
        mean += slope
        square *= SQUARE_MEMORY
        square += np.square(slope, out=slope)
        np.sqrt(square, out=slope)
        slope += 1e-7
        np.divide(mean, slope, out=slope)
        slope *= rate
        slope *= _total(SQUARE_MEMORY, self.steps) ** 0.5 / _total(MEAN_MEMORY, self.steps)
        self.flat -= slope


def _total(memory: float, steps: int) -> float:
    return (1 - memory**steps) / (1 - memory)
