"""The drift of an evaluation's columns and predictions, in words and tables."""

from __future__ import annotations

from timeboxml.inspection.profiles import NOTABLE_INDEX
from timeboxml.metrics.wording import number_text
from timeboxml.report.page import Record

#: In fewer rows, a shift of one standard deviation often passes for chance.
FEWEST_DRIFT_ROWS = 50


def drift_remarks(result: Record) -> list[str]:
    columns, predictions = result["drift"], result["predictions"]
    if columns is None:
        return ["Drift was not checked: the model has no record of its columns' values."]
    if not result["drifted"] and result["checked_rows"] < FEWEST_DRIFT_ROWS:
        return [f"No drift was found, but under {FEWEST_DRIFT_ROWS} rows are too few to tell."]
    of_columns = "No column of numbers or categories has drifted since the fit."
    if result["checked_rows"] < FEWEST_DRIFT_ROWS:
        of_columns = "These rows are too few to tell whether a column has drifted."
    if count := len(columns):
        of_columns = f"{count} column{' has' if count == 1 else 's have'} drifted since the fit."
        of_columns += f" A stability index over {NOTABLE_INDEX} is a notable shift."
    return [of_columns, *([_prediction_remark(result)] if predictions else [])]


def drift_tables(result: Record) -> dict[str, tuple[list[str], list[list[str]]]]:
    tables = {}
    if result["drift"]:
        rows = [
            [one["column"], _importance(one["importance"]), f"{one['index']:.2f}", one["change"]]
            for one in result["drift"]
        ]
        head = ["Column", "Importance", "Stability index", "Largest change"]
        tables["Drifted columns, the most important first"] = (head, rows)
    if len(predictions := result["predictions"] or ()) > 1:
        rows = [
            [one["of"], *_means(result, one), "yes" if one["drifted"] else "no"]
            for one in predictions
        ]
        subject = "Class" if result["probabilities"] else "Target"
        tables["Mean predictions"] = ([subject, "At fit", "Now", "Drifted"], rows)
    return tables


def _prediction_remark(result: Record) -> str:
    furthest = max(result["predictions"], key=lambda one: one["distance"] / one["limit"])
    verdict = "have drifted" if furthest["drifted"] else "have not drifted"
    if len(result["predictions"]) > 1 and not furthest["drifted"]:
        return f"The predictions {verdict}."
    subject = "probability" if result["probabilities"] else "prediction"
    then, now = _means(result, furthest)
    return (
        f"The predictions {verdict}: the mean {subject} of {furthest['of']!r} was {then} at fit "
        f"and is {now} now."
    )


def _means(result: Record, prediction: Record) -> list[str]:
    means = prediction["mean_at_fit"], prediction["mean"]
    return [f"{mean:.1%}" if result["probabilities"] else number_text(mean) for mean in means]


def _importance(drop: float | None) -> str:
    return "not measured" if drop is None else f"{drop:.2g}" if abs(drop) < 1 else number_text(drop)
