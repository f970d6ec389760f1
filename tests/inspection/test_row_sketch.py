"""The sketch finds the training rows of a table, and tells nothing of a single row."""

import numpy as np
import pytest

from timeboxml.inspection.row_sketch import RowSketch

RANDOM = np.random.default_rng(0)


def sketch_of(rows, room=np.inf):
    return RowSketch.of(rows, np.arange(rows.shape[1]), room, seed=0)


def share(sketch, rows):
    return sketch.share_of(sketch.hashes(rows))


@pytest.mark.parametrize("count", [60, 5000])
def test_the_same_rows_are_found_in_either_precision(count):
    rows = RANDOM.normal(size=(count, 4))
    rows[::7, 1] = np.nan
    assert share(sketch_of(rows.astype(np.float32)), rows[::-1]) == pytest.approx(1)
    assert share(sketch_of(rows), RANDOM.normal(size=(count, 4))) is None


def test_a_sampled_table_is_found_too():
    rows = RANDOM.normal(size=(20_000, 3))
    sketch = sketch_of(rows, room=1000)
    assert sketch.counters.nbytes <= 1000 and share(sketch, rows) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("levels", [4, 8, 16])
def test_rows_that_repeat_by_chance_are_no_training_rows(levels):
    for _ in range(20):
        fitted, new = RANDOM.integers(levels, size=(2, 2000, 4)).astype(float)
        sketch = sketch_of(fitted)
        assert sketch is None or share(sketch, new) is None


def test_no_single_row_can_be_told_to_be_a_member():
    rows = RANDOM.normal(size=(500, 4))
    sketch = sketch_of(rows)
    assert sum(share(sketch, row[None]) is not None for row in rows) < 10
