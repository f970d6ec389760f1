"""Feature steps for the tokens of strings: sparse n-grams, or a linear model's scores of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from timeboxml.arrays import Array, Matrix
from timeboxml.preprocessing.cross_fitted_ridge import cross_fitted_scores
from timeboxml.preprocessing.ngrams import FIELDS, Ngrams, ngram_kinds
from timeboxml.preprocessing.steps import FeatureStep, Fold
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.tags import tagged
from timeboxml.validation.feature import Feature, derived, of_string
from timeboxml.validation.table import Table, Tokens

#: Of a code's fields, the commonest values get a column each, so that trees can combine them.
FIELD_VALUES, FIELD_SHARE = 16, 0.02
#: Beside n-grams, a standardised column is scaled by this, or the penalty would spare it alone.
NON_TEXT_SCALE = 0.15


def with_fields(fold: Fold) -> Fold:
    return fold.then(StringFields.fit(fold.table)) if fold.problem.strings else fold


def with_scores(fold: Fold) -> Fold:
    """Append the strings' numbers, their common fields, and ridge scores of their n-grams."""
    if not fold.problem.strings:
        return fold

    def fit() -> tuple[StringScores, Array]:
        ngrams, matrices = _fit_ngrams(fold, single_words=False)
        fits, means, scores = cross_fitted_scores(fold.problem, fold.split.fit, list(matrices))
        coefficients = tuple(fit.astype(np.float16) for fit in fits)
        step = StringScores(ngrams, coefficients, tuple(means), _sources(fold.table))
        return step, step.summed(scores)

    fold, (step, scores) = with_fields(fold).cached(("string scores",), fit)
    return fold.then(step, np.hstack([fold.features, scores]))


def with_ngrams(fold: Fold, embeddings: bool | None = None, single_words: bool = False) -> Fold:
    """Append sparse n-grams and perhaps whole embeddings, or keep nothing but `single_words`."""
    if not fold.problem.strings:
        return fold
    table, (ngrams, matrices) = fold.table, _fit_ngrams(fold, single_words)
    widths = tuple(tokens.embedding.shape[1] for tokens in table.strings) if embeddings else ()
    step = SparseNgrams(ngrams, 0.0 if single_words else NON_TEXT_SCALE, widths, _sources(table))
    return fold.then(step, step.joined(table, matrices))


STRING_SCORES = FeatureStep("strings", "text scores", with_scores, choice="scores")
#: The numbers and fields that go beside n-grams. They come first, so that they are encoded too.
STRING_FIELDS = FeatureStep("strings", "", with_fields, choice="ngrams")
NGRAMS = FeatureStep(
    "strings", "n-grams", with_ngrams, "ngrams", ("embeddings",), keeps_constraints=False
)
WORD_COUNTS = FeatureStep(
    "strings", "words", partial(with_ngrams, single_words=True), "words", keeps_constraints=False
)


def _fit_ngrams(fold: Fold, single_words: bool) -> tuple[tuple[Ngrams, ...], tuple[Matrix, ...]]:
    """Return the vocabularies of all string columns, and the training rows' matrix for each."""

    def fit() -> tuple[tuple[Ngrams, ...], tuple[Matrix, ...]]:
        fitted = [
            Ngrams.fit_transform(fold.table, string, kind, fold.problem.fewest_rows)
            for string, tokens in enumerate(fold.problem.strings)
            for kind in ngram_kinds(tokens, single_words)
        ]
        return tuple(one for one, _ in fitted), tuple(matrix for _, matrix in fitted)

    return fit() if single_words else fold.problem.cache.get((fold.split.name, "n-grams"), fit)


def _sources(table: Table) -> tuple[int, ...]:
    return tuple(tokens.source for tokens in table.strings)


@tagged("string_fields")
@dataclass(frozen=True)
class StringFields:
    """Appends the numbers in the strings, and an indicator for each common value of a field."""

    #: For each string column: rows of a word's place and its hash, and how many numbers it has.
    fields: tuple[Array, ...]
    numbers: tuple[int, ...]
    sources: tuple[int, ...] = ()
    reads_table = True

    @classmethod
    def fit(cls, table: Table) -> StringFields:
        numbers = tuple(tokens.numbers.shape[1] for tokens in table.strings)
        return cls(tuple(map(_common_fields, table.strings)), numbers, _sources(table))

    def transform(self, table: Table) -> Array:
        made = [table.values]
        for tokens, fields in zip(table.strings, self.fields):
            made.append(tokens.numbers)
            if len(fields):
                made.append(tokens.words.toarray()[:, fields[:, 0]] == fields[:, 1])
        return np.hstack(made)

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = list(given)
        for source, numbers, fields in zip(self.sources, self.numbers, self.fields):
            made += [of_string("a number", source)] * numbers
            made += [of_string(f"field {place + 1}", source) for place in fields[:, 0]]
        return made


def _common_fields(tokens: Tokens) -> Array:
    if FIELDS not in ngram_kinds(tokens):
        return np.empty((0, 2), np.int64)
    words, width = tokens.words, tokens.words.shape[1]
    keys, counts = np.unique(
        words.data.astype(np.int64) * width + words.indices, return_counts=True
    )
    fewest = max(FEWEST_SHARING, FIELD_SHARE * len(tokens))
    common = np.flatnonzero((counts >= fewest) & (counts < len(tokens)))
    keys = keys[common[np.argsort(-counts[common], kind="stable")[:FIELD_VALUES]]]
    return np.column_stack([keys % width, keys // width])


@tagged("ngram_scores")
@dataclass(frozen=True)
class StringScores:
    """Appends a ridge regression's scores of the n-grams, for each string column and in all."""

    ngrams: tuple[Ngrams, ...]
    #: For each of `ngrams`: its coefficients by n-gram and output, and the fitted rows' mean score.
    coefficients: tuple[Array, ...]
    means: tuple[Array, ...]
    sources: tuple[int, ...] = ()
    reads_table = True

    def transform(self, table: Table) -> Array:
        scores = [
            ngrams.transform(table) @ coefficients.astype(np.float32) - mean
            for ngrams, coefficients, mean in zip(self.ngrams, self.coefficients, self.means)
        ]
        return np.hstack([table.values, self.summed(scores)])

    def summed(self, scores: list[Array]) -> Array:
        own = [
            np.sum([s for s, ngrams in zip(scores, self.ngrams) if ngrams.string == string], axis=0)
            for string in range(self.ngrams[-1].string + 1)
        ]
        return np.hstack([*own, np.sum(own, axis=0)] if len(own) > 1 else own).astype(np.float32)

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        own = [of_string("score", source) for source in self.sources]
        own += [derived("score of all strings", *own)] if len(own) > 1 else []
        outputs = range(self.coefficients[0].shape[1])
        return [*given, *(feature for feature in own for _ in outputs)]


@tagged("ngram_columns")
@dataclass(frozen=True)
class SparseNgrams:
    """Makes a sparse matrix of the given columns, any embeddings, and a column for each n-gram."""

    ngrams: tuple[Ngrams, ...]
    #: The factor on the given columns. With 0 they are left out.
    scale: float
    #: The widths of the string columns' embeddings. Empty if those are left out.
    embeddings: tuple[int, ...]
    sources: tuple[int, ...] = ()
    reads_table = True

    def transform(self, table: Table) -> Matrix:
        return self.joined(table, [ngrams.transform(table) for ngrams in self.ngrams])

    def joined(self, table: Table, counts: Sequence[Matrix]) -> Matrix:
        blocks = [self.scale * table.values] if self.scale else []
        blocks += [table.embeddings] if self.embeddings else []
        # The last column is empty. A learner needs one, even where no n-gram recurs.
        blocks += [*counts, (len(table), 1)]
        return sparse.hstack([sparse.csr_matrix(b, dtype=np.float32) for b in blocks], "csr")

    def describe(self, given: Sequence[Feature]) -> Sequence[Feature]:
        made = list(given) if self.scale else []
        for source, width in zip(self.sources, self.embeddings):
            made += [of_string("embedding", source)] * width
        for ngrams in self.ngrams:
            made += [of_string(ngrams.kind, self.sources[ngrams.string])] * len(ngrams.keys)
        return [*made, derived("zero")]
