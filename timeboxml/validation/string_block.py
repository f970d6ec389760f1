"""Where a matrix of features holds the parts of a string column."""

from __future__ import annotations

from dataclasses import dataclass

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

    def places(self, columns: int) -> tuple[slice, slice, slice]:
        first = columns - self.start
        words = first + self.numbers
        characters = words + self.words
        end = characters + self.characters
        return slice(first, words), slice(words, characters), slice(characters, end)

    def parts(self, features: Array) -> tuple[Array, Array, Array]:
        numbers, words, characters = self.places(features.shape[1])
        return features[:, numbers], features[:, words], features[:, characters]
