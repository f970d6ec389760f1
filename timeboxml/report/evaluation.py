"""An evaluation in words and tables, for the terminal and for its page."""

from __future__ import annotations

from collections.abc import Sequence

from rich.cells import cell_len, set_cell_size

from timeboxml.data.tables.names import listed
from timeboxml.errors import counted
from timeboxml.metrics.wording import number_text
from timeboxml.report.drift import drift_remarks, drift_tables
from timeboxml.report.page import Record
from timeboxml.report.series import series_remarks, series_tables

Table = tuple[list[str], list[list[str]]]
#: A wider confusion matrix cannot be read, so its largest mistakes are listed.
MOST_SHOWN_CLASSES, LISTED_MISTAKES = 12, 15


def evaluation_text(results: Sequence[Record]) -> str:
    """Return the evaluation as plain text. The drift concerns all targets, and so comes once."""
    blocks = []
    for result in results:
        is_last = result is results[-1]
        against = f", against {result['target']!r}" if "scores" in result else ""
        heading = f"{counted(result['rows'], 'row')} of {result['table']}{against}."
        blocks.append("\n".join([heading, *evaluation_remarks(result, is_last)]))
        for title, table in evaluation_tables(result, is_last).items():
            blocks.append(f"{title}\n{_table_text(*table)}")
    return "\n\n".join(blocks)


def evaluation_remarks(result: Record, with_drift: bool) -> list[str]:
    drift = drift_remarks(result) if with_drift else []
    if "scores" in result:
        return [*_comparison_remarks(result), *_score_remarks(result), *drift]
    lack = "The model does not know its target's name"
    if result["unlabelled"]:
        lack = f"The table has no values of {listed(result['unlabelled'])}"
    remedy = f"If you have the answers, give {result['labels_option']}."
    return [f"{lack}, so nothing is scored. {remedy}", *drift, *_implied_remarks(result)]


def evaluation_tables(result: Record, with_drift: bool) -> dict[str, Table]:
    drift = drift_tables(result) if with_drift else {}
    if "scores" in result:
        return {**_score_tables(result), **drift}
    if implied := result.get("implied"):
        return {**drift, "Scores that the probabilities imply": _score_table(implied["scores"])}
    return drift


def _table_text(head: list[str], rows: list[list[str]]) -> str:
    lines = [[" ".join(cell.split()) for cell in line] for line in (head, *rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines)]
    return "\n".join("  ".join(map(set_cell_size, line, widths)).rstrip() for line in lines)


def _comparison_remarks(result: Record) -> list[str]:
    if not (test := result.get("comparison")):
        return []
    each = [f"{_shown(score)} for {name}" for name, score in zip(test["models"], test["scores"])]
    scores = f"the {test['name']} is {' and '.join(each)}"
    if not test["difference"]:
        return [f"These rows are too few to tell which model is better: {scores}."]
    if favoured := test.get("favoured"):
        return [f"There is no verdict, since {favoured} leads on rows that it has seen: {scores}."]
    verdict = "Neither model is clearly better"
    if test["better"]:
        verdict = f"Of the two, {test['better']} is better"
    low, high = map(number_text, test["difference"])
    return [
        f"{verdict}: {scores}. With {test['confidence']:.0%} confidence, the difference lies "
        f"between {low} and {high}.",
        *_threshold_remarks(test),
        f"What follows is about {test['models'][0]}.",
    ]


def _threshold_remarks(test: Record) -> list[str]:
    if not test["ignores_thresholds"]:
        return []
    return [f"Their thresholds differ, and so do their decisions. The {test['name']} ignores that."]


def _implied_remarks(result: Record) -> list[str]:
    if not (implied := result.get("implied")):
        return []
    own, remarks = implied["scores"][0], []
    if "validation" in implied:
        ends = " to ".join(map(number_text, implied.get("range", ())))
        spread = f" ({implied['confidence']:.0%} range: {ends})" if ends else ""
        remarks.append(
            f"The probabilities imply that the {own['name']} is {_shown(own['model'])}{spread}; in "
            f"validation it was {number_text(implied['validation'])}."
        )
    remarks.append(
        "Implied scores hold only while the columns relate to the target as they did at fit, "
        "which only labels can show."
    )
    return [*remarks, *_scoring_remarks(result, own)]


def _scoring_remarks(result: Record, own: Record) -> list[str]:
    remarks = [own["definition"]]
    if result.get("weight"):
        remarks.append(f"The scores are weighted by {result['weight']!r}.")
    if "threshold" in result:
        rule = f"predicted over a probability of {result['threshold']:.3g}"
        remarks.append(f"The positive class is {result['positive']!r}, {rule}.")
    return remarks


def _score_remarks(result: Record) -> list[str]:
    own, remarks = result["scores"][0], []
    if (expected := result.get("expected")) and own["model"] is not None:
        low, high = expected["range"]
        better = (own["model"] > high) == own["higher_is_better"]
        verdict = "within" if low <= own["model"] <= high else "better than" if better else None
        remarks.append(
            f"The {own['name']} is {number_text(own['model'])}: {verdict or 'worse than'} the "
            f"{expected['confidence']:.0%} range expected for this many rows, "
            f"{number_text(low)} to {number_text(high)}."
        )
    if own["model"] is None and "confusion" in result:
        labels, counts = result["confusion"]["labels"], result["confusion"]["counts"]
        absent = [label for label, line in zip(labels, counts) if not any(line)]
        because = f", since no row has the class {listed(absent)}" if absent else ""
        remarks.append(f"The {own['name']} is undefined on these rows{because}.")
    remarks += _scoring_remarks(result, own)
    if found := result.get("intervals"):
        remarks.append(
            f"{found['coverage']:.0%} intervals hold {found['covered']:.1%} of the values."
        )
    if errors := result.get("by_series"):
        remarks += series_remarks(errors)
    if observed := result.get("observed_rows"):
        remarks.append(
            f"{observed:,} of the rows are no forecasts, since the model has observed their series "
            "up to their time. They have no MASE or WAPE; evaluate before you update."
        )
    return remarks


def _score_table(scores: Sequence[Record]) -> Table:
    rows = [[one["name"], _shown(one["model"]), _shown(one["constant"])] for one in scores]
    return ["Metric", "Model", "Constant guess"], rows


def _score_tables(result: Record) -> dict[str, Table]:
    tables = {"Scores": _score_table(result["scores"])}
    if residuals := result.get("residuals"):
        values = list(map(number_text, residuals.values()))
        tables["Residuals: actual less predicted"] = (list(residuals), [values])
    elif "confusion" in result:
        tables["Confusion matrix"] = _confusion(**result["confusion"])
    if errors := result.get("by_series"):
        tables.update(series_tables(errors))
    return tables


def _confusion(labels: list[str], counts: list[list[int]]) -> Table:
    if len(labels) <= MOST_SHOWN_CLASSES:
        rows = [[label, *(f"{n:,}" for n in line)] for label, line in zip(labels, counts)]
        return ["Actual", *(f"Predicted {label}" for label in labels)], rows
    mistakes = [
        (count, actual, predicted)
        for actual, line in zip(labels, counts)
        for predicted, count in zip(labels, line)
        if count and actual != predicted
    ]
    largest = sorted(mistakes, reverse=True)[:LISTED_MISTAKES]
    return ["Actual", "Mistaken for", "Rows"], [[a, p, f"{count:,}"] for count, a, p in largest]


def _shown(score: float | None) -> str:
    return "undefined" if score is None else number_text(score)
