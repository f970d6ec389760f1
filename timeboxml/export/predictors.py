"""The converters of the models, and of the ways to put them together."""

from __future__ import annotations

import numpy as np
from scipy.linalg import block_diag

from timeboxml.arrays import Array
from timeboxml.export.batching import Columns, alone, columnwise, hstack
from timeboxml.export.converters import applied, converter
from timeboxml.export.graph import SINGLE, Tensor
from timeboxml.export.operations import constant, linear, multiplied, table_rows, weighted_sum
from timeboxml.export.steps import OneHotColumns
from timeboxml.export.trees import tree_sums
from timeboxml.models.network import Network, Periodic
from timeboxml.models.predictors import Blend, Linear, Linked, PerLabel, Prior, Quadratic, Viewed
from timeboxml.models.trees import Trees


@converter
def _prior(model: Prior, features: Columns) -> Columns:
    return constant(features.program, model.mean)


@converter
def _per_label(model: PerLabel, features: Columns) -> Columns:
    return hstack([applied(label, features) for label in model.labels])


@converter
def _viewed(model: Viewed, features: Columns) -> Columns:
    return applied(model.model, applied(model.view, features))


@converter
def _linked(model: Linked, features: Columns) -> Columns:
    return applied(model.link, applied(model.model, features))


@converter
def _blend(model: Blend, features: Columns) -> Columns:
    return weighted_sum([applied(member, features) for member in model.members], model.weights)


@converter
def _trees(model: Trees, features: Columns) -> Columns:
    return tree_sums(model, features)


@converter
def _linear(model: Linear, features: Columns) -> Columns:
    if not isinstance(features, OneHotColumns):
        return linear(features, model.coefficients, model.intercepts)
    sizes = [len(features.numbers), *(count for _, count in features.indexes)]
    dense, *tables = np.split(model.coefficients, np.cumsum(sizes)[:-1])
    terms = [table_rows(table, index) for table, (index, _) in zip(tables, features.indexes)]
    coefficients = np.vstack([dense, *[np.eye(dense.shape[1])] * len(terms)])
    return linear(hstack([features.numbers, *terms]), coefficients, model.intercepts)


@converter
def _quadratic(model: Quadratic, features: Columns) -> Columns:
    coefficients = np.vstack([model.linear.coefficients, model.curvatures])
    both = hstack([features, multiplied(features, features)])
    return linear(both, coefficients, model.linear.intercepts)


@converter
def _periodic(step: Periodic, features: Columns) -> Columns:
    return linear(*_waves(step, features))


def _waves(step: Periodic, features: Columns) -> tuple[Columns, Array]:
    """Return the features with their cosines, and the matrix that mixes them."""
    repeated = features[np.repeat(step.columns, step.frequencies.shape[1])]
    waves = _cosine(repeated, step.frequencies.ravel(), step.phases.ravel())
    mixing = block_diag(np.eye(len(features)), *step.mixing.transpose(0, 2, 1))
    return hstack([features, waves]), mixing


@columnwise(SINGLE)
def _cosine(x: Tensor, frequency: Array, phase: Array) -> Tensor:
    return (x * frequency + phase).op("Cos")


@converter
def _network(model: Network, features: Columns) -> Columns:
    first = model.layers[0].coefficients
    if model.embedding:
        features, mixing = _waves(model.embedding, features)
        first = mixing @ first

    def forward(x: Tensor) -> Tensor:
        x = x.op("Gemm", first, model.layers[0].intercepts)
        for at, layer in enumerate(model.layers[1:]):
            if at < model.gated:
                gates, signals = np.arange(2 * len(layer.coefficients)).reshape(2, -1)
                x = x.take(gates, axis=1).op("Relu") * x.take(signals, axis=1)
            else:
                x = x.op("Relu")
            x = x.op("Gemm", layer.coefficients, layer.intercepts)
        return x

    return alone(features, forward, len(model.layers[-1].intercepts), SINGLE)
