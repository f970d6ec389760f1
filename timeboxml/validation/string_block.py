"""Where a matrix of features holds the parts of a string column."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from timeboxml.arrays import Array
from timeboxml.tags import tagged

#: A token is a whole number below 2**24, which float32 holds exactly. 0 fills a row's end.
TOKEN_BITS = 24
BYTES_PER_TOKEN = TOKEN_BITS // 8


@tagged("string_block")
@dataclass(frozen=True)
class StringBlock:
    """Adjacent columns after all ordinary ones. No learner may read their tokens as numbers."""

    #: Counted back from the matrix's end, so that steps before it may drop or add columns.
    start: int
    #: The widths of its parts: the numbers in the string, its words' hashes, and its packed bytes.
    numbers: int
    words: int
    characters: int
    #: The width of its sentence embedding, which comes last.
    embedding: int = 0

    def parts(self, features: Array) -> list[Array]:
        """Views of its numbers, words, characters and embedding."""
        widths = [features.shape[1] - self.start, self.numbers, self.words, self.characters]
        ends = list(accumulate([*widths, self.embedding]))
        return [features[:, first:end] for first, end in zip(ends, ends[1:])]

    def embeddings(self, features: Array) -> Array:
        return self.parts(features)[3]


def embedded(blocks: tuple[StringBlock, ...]) -> tuple[StringBlock, ...]:
    return tuple(block for block in blocks if block.embedding)
