"""The first repeat of OpenML's cross-validation, which is Weka's under `java.util.Random(0)`."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from timeboxml.arrays import Array

_MULTIPLIER, _INCREMENT, _STATE_BITS, _DRAWN_BITS = 0x5DEECE66D, 11, 48, 31


def openml_folds(target: Array, stratified: bool, count: int = 3) -> list[tuple[Array, Array]]:
    """The training rows and the test rows of each fold."""
    order = _shuffled(len(target))
    if stratified:
        order = _by_class(order, target.tolist())
        order = [row for first in range(count) for row in order[first::count]]
    parts = np.array_split(order, count)
    return [(np.concatenate(parts[:at] + parts[at + 1 :]), parts[at]) for at in range(count)]


def _draws() -> Iterator[int]:
    """Java's linear congruential generator. It scrambles its seed, 0, with the multiplier."""
    state = _MULTIPLIER
    while True:
        state = (state * _MULTIPLIER + _INCREMENT) & ((1 << _STATE_BITS) - 1)
        yield state >> (_STATE_BITS - _DRAWN_BITS)


def _shuffled(count: int) -> list[int]:
    """Fisher and Yates's shuffle, from the last place down."""
    order, draws, span = list(range(count)), _draws(), 1 << _DRAWN_BITS
    for bound in range(count, 1, -1):
        # Java takes the high bits for a power of two, and else rejects the incomplete last cycle.
        drawn = next(draw for draw in draws if draw < span - span % bound)
        other = drawn % bound if span % bound else drawn // (span // bound)
        order[bound - 1], order[other] = order[other], order[bound - 1]
    return order


def _by_class(order: list[int], labels: list[int]) -> list[int]:
    """Weka gathers one class after another by swaps, which a stable sort would not reproduce."""
    order, gathered = list(order), 0
    while gathered < len(order):
        label = labels[order[gathered]]
        for place in range(gathered, len(order)):
            if labels[order[place]] == label:
                order[gathered], order[place] = order[place], order[gathered]
                gathered += 1
    return order
