"""Whether more time was still helping when the search ended."""

from __future__ import annotations

from timeboxml.challenge.records import Record

#: The late gain counts if it closes this share of the gap that was left to a perfect score.
WORTHWHILE_GAIN = 0.02
#: With fewer scored trials, the first choices were not even all tried.
FEW_TRIALS = 10
#: A run that ends before this share of its budget had nothing left to try.
ENDED_EARLY = 0.6


def time_advice(record: Record) -> str:
    scored = [trial for trial in record["trials"] if trial["score"] is not None]
    early_end = record["budget"] and record["seconds"] < ENDED_EARLY * record["budget"]
    if early_end and (record["status"], record["answer"]) == ("ok", "model"):
        return "More time would not help: the run ended by itself, well before its deadline."
    if len(scored) < FEW_TRIALS:
        count = f"{len(scored)} trials were" if len(scored) != 1 else "1 trial was"
        return f"More time would probably help: only {count} scored."
    middle = (scored[0]["at"] + scored[-1]["at"]) / 2
    early = max(trial["score"] for trial in scored if trial["at"] <= middle)
    gain = max(trial["score"] for trial in scored) - early
    # A perfect score is 1, or 0 for a negated loss.
    gap = -early if record["search"].get("metric", "").startswith("neg_") else 1 - early
    verdict = "was still helping" if gain > WORTHWHILE_GAIN * gap else "was no longer helping"
    return (
        f"More time {verdict}: the second half of the search raised the best score by {gain:.4f}."
    )
