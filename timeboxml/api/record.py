"""The account of an estimator's fit, as reports and summaries read it."""

from __future__ import annotations

import math
from typing import Any

from timeboxml.inspection.columns import Layout
from timeboxml.inspection.findings import Findings
from timeboxml.inspection.score import CONFIDENCE
from timeboxml.metrics.wording import metric_name, range_text, score_text
from timeboxml.runtime.journal import Account


def fit_record(
    account: Account, seconds: float, budget: float, findings: Findings, layout: Layout
) -> dict[str, Any]:
    facts = dict(account.facts)
    for about_encoded_columns in ("importance", "script"):
        facts.pop(about_encoded_columns, None)
    if findings.importances is not None:
        facts["permutation_importance"] = [
            (layout.label(at), float(drop))
            for at, drop in zip(findings.leading, findings.importances)
        ]
    if (score := findings.score) and math.isfinite(score.value):
        facts["expected_score"] = score.value
        if math.isfinite(score.error):
            facts.update(score_error=score.error, score_interval=score.interval())
    return {
        "name": "fit",
        "status": "ok",
        "detail": "",
        "answer": facts.pop("answer"),
        "condition": facts.pop("condition", None),
        "budget": budget if math.isfinite(budget) else None,
        "seconds": round(seconds, 3),
        "phases": account.close(seconds),
        "search": facts,
        "trials": account.trials,
    }


def score_sentence(record: dict[str, Any]) -> str:
    search = record["search"]
    if (score := search.get("expected_score", search.get("blend_score"))) is None:
        return "There is no validation score"
    metric = search["metric"]
    sentence = f"Validation {metric_name(metric)}: {score_text(metric, score)}"
    if ends := search.get("score_interval"):
        sentence += f" ({CONFIDENCE:.0%} range on new rows: {range_text(metric, ends)})"
    return sentence
