"""Which words move a prediction. They are read from the rows asked about, never from the model."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from timeboxml.arrays import Array
from timeboxml.inspection.columns import Layout, with_values
from timeboxml.preprocessing.schema.cells import Cells
from timeboxml.preprocessing.schema.reading import Reading
from timeboxml.preprocessing.schema.strings import StringParts

#: Each word costs a prediction, so only a string's first so many distinct ones are tried.
EXPLAINED_WORDS = 200
_BATCH_ROWS = 50


def word_effects(
    predict: Callable[[Array], Array],
    layout: Layout,
    frame: pd.DataFrame,
    features: Array,
    outputs: Array,
) -> pd.DataFrame:
    """How far each row's output falls without each word; by row, and the largest change first.

    `frame` has the columns that are read by their parts, labelled by their positions.
    """
    records: list[tuple[int, Any, str, float]] = []
    whole = predict(features)[np.arange(len(features)), outputs]
    for position, parts in layout.strings.items():
        values, places = frame[position].astype(object).fillna("").tolist(), layout.places(position)
        for start in range(0, len(values), _BATCH_ROWS):
            tried = [
                (row, word, rest)
                for row, value in enumerate(values[start : start + _BATCH_ROWS], start)
                for word, rest in parts.without_each_word(value, EXPLAINED_WORDS).items()
            ]
            if tried:
                rows, words, texts = map(list, zip(*tried))
                new = _encoded(layout, position, parts, texts)
                answers = predict(with_values(features[rows], places[-new.shape[1] :], new))
                effects = whole[rows] - answers[np.arange(len(rows)), outputs[rows]]
                records += zip(rows, [layout.names[position]] * len(rows), words, effects)
    records.sort(key=lambda record: (record[0], -abs(record[3])))
    table = pd.DataFrame(records, columns=["row", "column", "word", "effect"])
    return table.set_axis(frame.index[table.pop("row").to_numpy(dtype=int)])


def leading_words(effects: pd.DataFrame, rows: int, count: int) -> Iterator[tuple[str, Array]]:
    """Columns for each row's weightiest words. They are empty where a row has fewer."""
    ranks = effects.groupby(level=0).cumcount().to_numpy()
    for rank in range(min(count, EXPLAINED_WORDS)):
        own = effects[ranks == rank].reindex(range(rows))
        yield f"word_{rank + 1}", own["word"].astype(object).fillna("").to_numpy(object)
        yield f"word_effect_{rank + 1}", own["effect"].to_numpy(float)


def _encoded(layout: Layout, position: int, parts: StringParts, texts: list[str]) -> Array:
    """A level keeps its code, or the loss of any word would count as the loss of the level."""
    cells = Cells(pd.Series(texts, dtype=object), position)
    ordinary = [] if parts.levels else [layout.column(position).encode(cells, Reading())]
    return np.hstack([*ordinary, parts.encode(cells)])
