"""The registry of ONNX converters for the parts of a model, and names for parts without one."""

from __future__ import annotations

from typing import Any, Callable, TypeVar, get_type_hints

from timeboxml.export.batching import Columns
from timeboxml.tags import TAG_OF_CLASS
from timeboxml.validation.table import TableLike, input_for

Converter = TypeVar("Converter", bound=Callable[..., Any])

#: By class: what adds its `transform` or its `predict` to a program.
CONVERTERS: dict[type, Callable[[Any, Any], Columns]] = {}
#: By tag: what a part that has no converter is called in a message.
NO_CONVERTER = {
    "text_column": "free text",
    "tags_column": "a list of tags",
    **dict.fromkeys(
        ("string_parts", "string_fields", "ngram_scores", "ngram_columns", "ngram_vocabulary"),
        "the n-grams of strings",
    ),
    **dict.fromkeys(("sentence_encoder", "embedding_summary"), "a sentence encoder"),
    "tf_idf": "tf-idf weights of a sparse matrix",
    **dict.fromkeys(
        ("recall", "merged_lookup", "one_matrix_lookup"), "the memory of repeated rows"
    ),
    "format1_naive_bayes": "scikit-learn's naive Bayes",
}


class NoConverter(Exception):
    """A part of a model has no ONNX converter. The message names the part."""


def converter(function: Converter) -> Converter:
    """Register a converter for the class of its first parameter."""
    CONVERTERS[next(iter(get_type_hints(function).values()))] = function
    return function


def name_of(part: object) -> str:
    if type(part).__module__.startswith("timeboxml.models.pipelines"):
        return "a pipeline of strategy dsge"
    return NO_CONVERTER.get(TAG_OF_CLASS.get(type(part), ""), type(part).__name__)


def applied(part: object, features: TableLike) -> Columns:
    """Add a part to the graph. From a `Timeline` on, the columns travel inside a `Table`."""
    if type(part) not in CONVERTERS:
        raise NoConverter(name_of(part))
    return CONVERTERS[type(part)](part, input_for(part, features))
