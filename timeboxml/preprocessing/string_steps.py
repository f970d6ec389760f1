"""Feature steps for the parts of strings: sparse n-grams, or a linear model's scores of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from timeboxml.arrays import Array, Matrix, most_varying
from timeboxml.preprocessing.cross_fitted_ridge import inner_splits, ridge_coefficients
from timeboxml.preprocessing.ngrams import FIELDS, WORDS, Ngrams, kinds_of
from timeboxml.preprocessing.steps import Chain, Columns, FeatureStep, Fold
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.runtime.clock import Stopwatch
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived
from timeboxml.validation.problem import Problem
from timeboxml.validation.string_block import StringBlock

#: Many classes would otherwise multiply the time and the columns.
MOST_OUTPUTS = 8
#: Of a code's fields, the commonest values get a column each, so that trees can combine them.
FIELD_VALUES, FIELD_SHARE = 16, 0.02
#: Beside n-grams, a standardised column is scaled by this, or the penalty would spare it alone.
ORDINARY_SCALE = 0.15


def ordinary_problem(problem: Problem) -> tuple[Columns | None, Problem]:
    """The problem without the parts of its strings, and the step that drops them, if it has any."""
    if not problem.strings:
        return None, problem
    step = Columns(np.arange(problem.columns))
    features, described = step.transform(problem.features), problem.described[: problem.columns]
    return step, replace(problem, features=features, described=described, strings=())


def tokens_last(fold: Fold) -> Fold:
    """Move them behind any columns that earlier steps have appended."""
    if not fold.problem.strings or not fold.steps:
        return fold
    tokens = [feature.kind == "token" for feature in fold.described]
    return fold if tokens[-1] else fold.then(Columns(np.argsort(tokens, kind="stable")))


def without_parts(fold: Fold) -> Fold:
    if not fold.problem.strings:
        return fold
    return fold.then(Columns(np.arange(fold.features.shape[1] - fold.problem.string_columns)))


def with_scores(fold: Fold) -> Fold:
    """Replace the tokens by the strings' numbers, common fields and ridge scores."""
    if not fold.problem.strings:
        return fold
    watch, features = Stopwatch(), fold.features

    def fit() -> tuple[StringScores, Array, float]:
        return (*_fit_scores(fold), watch.seconds)

    step, scores, seconds = fold.problem.cache.get((fold.split.name, "string scores"), fit)
    fold = fold.sharing(watch.seconds - seconds)  # A refit will find nothing in the cache.
    return fold.then(step, np.hstack([step.parts.transform(features), scores]))


def with_ngrams(fold: Fold, encoding: FeatureStep | None) -> Fold:
    """Sparse n-grams after the other columns as `encoding` makes them, or single words alone."""
    if not fold.problem.strings:
        return encoding(fold) if encoding else fold
    fold = replace(fold, made=fold.features)
    ngrams, matrices = _fit_ngrams(fold)
    if encoding is None:
        words = [at for at, one in enumerate(ngrams) if one.kind == WORDS]
        step = SparseNgrams(tuple(ngrams[at] for at in words), None, 0.0)
        return fold.then(step, _joined([matrices[at] for at in words]))
    others = encoding(fold.then(PlainParts.fit(fold.features, fold.problem.strings)))
    step = SparseNgrams(ngrams, Chain(others.steps[len(fold.steps) :]), ORDINARY_SCALE)
    return fold.then(step, _joined([ORDINARY_SCALE * others.features, *matrices]))


def _fit_ngrams(fold: Fold) -> tuple[tuple[Ngrams, ...], tuple[Matrix, ...]]:
    def fit() -> tuple[tuple[Ngrams, ...], tuple[Matrix, ...]]:
        features, blocks = fold.features, fold.problem.strings
        fitted = [Ngrams.fit_transform(features, b, kind) for b in blocks for kind in kinds_of(b)]
        return tuple(one for one, _ in fitted), tuple(matrix for _, matrix in fitted)

    return fold.problem.cache.get((fold.split.name, "n-grams"), fit)


def _joined(blocks: list[Matrix]) -> Matrix:
    """A learner needs a column, even where no n-gram recurs."""
    blocks = [*blocks, (blocks[0].shape[0], 1)]
    return sparse.hstack([sparse.csr_matrix(b, dtype=np.float32) for b in blocks], "csr")


def _source(block: StringBlock, given: Sequence[Feature], name: str) -> Feature:
    first = given[-block.start]
    return derived(f"{name} of {first.name}", first)


@tagged("plain_parts")
@dataclass(frozen=True)
class PlainParts:
    """Replaces the tokens by the numbers in the strings, and by marks for their common fields."""

    blocks: tuple[StringBlock, ...]
    #: For each block, rows of a word's place and its hash.
    fields: tuple[Array, ...]

    @classmethod
    def fit(cls, features: Array, blocks: tuple[StringBlock, ...]) -> PlainParts:
        fields, fewest = [], max(FEWEST_SHARING, FIELD_SHARE * len(features))
        for block in blocks:
            words = block.parts(features)[1] if FIELDS in kinds_of(block) else features[:, :0]
            keys = words.astype(np.int64) * block.words + np.arange(words.shape[1])
            keys, counts = np.unique(keys[words > 0], return_counts=True)
            common = np.flatnonzero((counts >= fewest) & (counts < len(features)))
            keys = keys[common[np.argsort(-counts[common], kind="stable")[:FIELD_VALUES]]]
            fields.append(np.column_stack([keys % block.words, keys // block.words]))
        return cls(blocks, tuple(fields))

    def transform(self, features: Array) -> Array:
        made = [features[:, : -self.blocks[0].start]]
        for block, fields in zip(self.blocks, self.fields):
            numbers, words, _ = block.parts(features)
            made += [numbers, words[:, fields[:, 0]] == fields[:, 1]]
        return np.hstack(made)

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = list(given[: -self.blocks[0].start])
        for block, fields in zip(self.blocks, self.fields):
            made += [_source(block, given, "a number")] * block.numbers
            made += [_source(block, given, f"field {place + 1}") for place in fields[:, 0]]
        return made


@tagged("string_scores")
@dataclass(frozen=True)
class StringScores:
    """`parts`, and what a ridge regression makes of the n-grams: in all, and by string column."""

    parts: PlainParts
    ngrams: tuple[Ngrams, ...]
    #: For each of `ngrams`, by n-gram and output; and the mean that they give the fitted rows.
    coefficients: tuple[Array, ...]
    means: tuple[Array, ...]

    def transform(self, features: Array) -> Array:
        scores = [
            ngrams.transform(features) @ coefficients.astype(np.float32) - mean
            for ngrams, coefficients, mean in zip(self.ngrams, self.coefficients, self.means)
        ]
        return np.hstack([self.parts.transform(features), self.summed(scores)])

    def summed(self, scores: list[Array]) -> Array:
        own = [
            np.sum([s for s, ngrams in zip(scores, self.ngrams) if ngrams.block == block], axis=0)
            for block in self.parts.blocks
        ]
        return np.hstack([*own, np.sum(own, axis=0)] if len(own) > 1 else own).astype(np.float32)

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        own = [_source(block, given, "score") for block in self.parts.blocks]
        own += [derived("score of all strings", *own)] * (len(own) > 1)
        outputs = range(self.coefficients[0].shape[1])
        return [*self.parts.describe(given), *(feature for feature in own for _ in outputs)]


def _fit_scores(fold: Fold) -> tuple[StringScores, Array]:
    """A fitted row is scored without its inner fold, or a learner would read its label."""
    problem, rows = fold.problem, fold.split.fit
    ngrams, matrices = _fit_ngrams(fold)
    truth = problem.target.take(rows).matrix()
    if truth.shape[1] > MOST_OUTPUTS:
        truth = truth[:, most_varying(truth, MOST_OUTPUTS)]
    inner, allowed = inner_splits(problem, rows)
    # The last fit has all rows, and scores new ones.
    weights = np.column_stack([allowed, np.ones(len(rows))])
    weights *= 1 if problem.weights is None else problem.weights[rows, None]
    shares = (weights / np.maximum(weights.sum(axis=0), 1e-12)).astype(np.float32)
    learns = allowed.any(axis=0)[inner, None]
    held_out = (inner[:, None] == np.arange(weights.shape[1])) * learns * weights[:, -1:]
    spread = truth.std(axis=0).max() or 1.0
    fits = ridge_coefficients(list(matrices), truth / spread, weights, held_out)
    scores, means = [], []
    for matrix, fit in zip(matrices, fits):
        each = matrix @ fit.reshape(len(fit), fit.shape[1] * fit.shape[2])
        each = each.reshape(len(rows), *fit.shape[1:])
        mean = np.einsum("rf,rfo->fo", shares, each)
        own = each[np.arange(len(rows)), inner] - mean[inner]
        scores.append(np.where(learns, own, np.nan))
        means.append(mean[-1])
    coefficients = tuple(fit[:, -1].astype(np.float16) for fit in fits)
    parts = PlainParts.fit(fold.features, problem.strings)
    step = StringScores(parts, ngrams, coefficients, tuple(means))
    return step, step.summed(scores)


@tagged("sparse_ngrams")
@dataclass(frozen=True)
class SparseNgrams:
    """One column per n-gram, after the other columns as `others` makes them, times `scale`."""

    ngrams: tuple[Ngrams, ...]
    others: Chain | None
    scale: float

    def transform(self, features: Array) -> Matrix:
        others = [self.scale * self.others.transform(features)] if self.others else []
        return _joined([*others, *(ngrams.transform(features) for ngrams in self.ngrams)])

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = list(self.others.describe(given)) if self.others else []
        for ngrams in self.ngrams:
            made += [_source(ngrams.block, given, ngrams.kind)] * len(ngrams.keys)
        return [*made, derived("zero")]
