"""Development rows for a data set that has only test rows, so that the final ones stay unseen."""

from __future__ import annotations

from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from timeboxml.data.automl import Outline
from timeboxml.data.lines import filled_lines, numbered_lines
from timeboxml.data.solution import read_solution
from timeboxml.errors import error_at


def halve_test_rows(outline: Outline, solution: Path) -> dict[str, list[str]]:
    """The lines of `valid.data`, `valid.solution`, `test.data` and `test.solution`."""
    rows = outline.rows["test"]
    if rows < 2:
        raise error_at(
            solution, None, "one row cannot serve two phases; add more, or a valid split"
        )
    if outline.info["is_chronological_order"]:
        final = np.arange(rows) >= rows // 2
    else:  # Every second row after sorting by label, which stratifies any task.
        labels = read_solution(solution, outline.task.value)[0]
        final = np.argsort(np.lexsort(labels.T)) % 2 == 1
    # An empty line is skipped in a dense file, and is a row in a sparse one.
    read = filled_lines if outline.info["format"] == "dense" else numbered_lines
    numbered = {"data": read(outline.source.file("test.data")), "solution": filled_lines(solution)}
    halves = {}
    for kind, found in numbered.items():
        lines = [*islice(chain((line.rstrip("\n") for _, line in found), repeat("")), rows)]
        for split, chosen in (("valid", ~final), ("test", final)):
            halves[f"{split}.{kind}"] = [f"{lines[row]}\n" for row in np.flatnonzero(chosen)]
    return halves
