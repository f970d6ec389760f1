"""The result of an evaluation, which prints as text and displays as a page in a notebook."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from timeboxml.data.atomic import check_writable, write_text
from timeboxml.errors import error_at
from timeboxml.report.evaluation import evaluation_text

if TYPE_CHECKING:
    from timeboxml.report.page import Page

_DRIFT_COLUMNS = ["column", "importance", "index", "change"]


def check_output_name(path: Path) -> None:
    if path.suffix.lower() not in (".html", ".htm", ".json"):
        raise error_at(path, None, "cannot be written; end the name in .html or .json")


class EvaluationResult:
    """What `evaluate` found. It prints as the command does, and a notebook shows its page."""

    def __init__(self, results: Sequence[dict[str, Any]]) -> None:
        #: One for each target that has labels, or a single one if none has.
        self._results = results

    @property
    def scores(self) -> pd.DataFrame:
        """By metric: the scores of the `model` and of a `constant` guess. Errors are positive.

        Of several targets, the index has the target first. Without labels it is empty.
        """
        each = {one["target"]: _frame(one["scores"]) for one in self._results if "scores" in one}
        if len(each) > 1:
            return pd.concat(each, names=["target"])
        return next(iter(each.values()), _frame([]))

    @property
    def implied_scores(self) -> pd.DataFrame:
        """The scores that a classifier's probabilities imply, if the rows have no labels."""
        return _frame(self._results[0].get("implied", {}).get("scores", []))

    @property
    def drift(self) -> pd.DataFrame:
        """The columns that have drifted, the most important first."""
        table = pd.DataFrame(self._results[0]["drift"] or [], columns=_DRIFT_COLUMNS)
        return table.set_index("column").astype({"importance": float, "index": float})

    @property
    def drifted(self) -> bool:
        """Whether a column or the predictions have drifted."""
        return bool(self._results[0]["drifted"])

    @property
    def better(self) -> str | None:
        """The model that is clearly better on some target and clearly worse on none, if any."""
        winners = {one.get("comparison", {}).get("better") for one in self._results} - {None}
        return winners.pop() if len(winners) == 1 else None

    def to_dict(self) -> dict[str, Any]:
        """Return everything as plain data, as `timeboxml evaluate --json` prints it."""
        return dict(json.loads(self.to_json()))

    def to_json(self) -> str:
        results = [{key: one[key] for key in one if key != "forecasts"} for one in self._results]
        whole = results[0] if len(results) == 1 else {"targets": results}
        return json.dumps(whole, indent=1, allow_nan=False)

    def save(self, path: str | Path) -> None:
        """Write the page to a .html file, or the data to a .json file."""
        check_output_name(path := Path(path))
        check_writable(path)
        is_data = path.suffix.lower() == ".json"
        write_text(path, self.to_json() + "\n" if is_data else self._page().html)

    def _page(self) -> Page:
        from timeboxml.report.evaluation_page import evaluation_page  # It imports the plotting.

        return evaluation_page(self._results)

    def _repr_html_(self) -> str:
        return self._page()._repr_html_()

    def __repr__(self) -> str:
        return evaluation_text(self._results)


def _frame(scores: Sequence[dict[str, Any]]) -> pd.DataFrame:
    table = pd.DataFrame(scores, columns=["metric", "model", "constant"])
    return table.set_index("metric").astype(float)
