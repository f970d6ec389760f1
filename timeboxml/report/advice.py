"""Whether more time would help, judged by how the search went."""

from __future__ import annotations

from timeboxml.challenge.records import Record
from timeboxml.metrics.wording import number_text

#: A late gain counts if it is this share of the score's standard error,
NOTABLE_ERROR_SHARE = 0.5
#: or where that is unknown, this share of the gap that was left to a perfect score.
NOTABLE_GAP_SHARE = 0.02
#: With fewer scored trials, the first choices were not even all tried.
FEW_TRIALS = 10
#: A run that ends before this share of its budget had nothing left to try.
ENDED_EARLY = 0.6
#: If this share of the trials ran out of time, the larger models never had their turn.
MANY_TIMEOUTS = 0.25


def time_advice(record: Record) -> str:
    search, trials = record["search"], record["trials"]
    scored = [trial for trial in trials if trial["score"] is not None]
    capped = len(trials) >= (record.get("max_trials") or float("inf"))
    more = "More trials" if capped else "More time"
    if record["answer"] != "model" or "fallback" in search:
        if "label is the same" in search.get("prior_reason", ""):
            return "More time would not help: there is nothing to learn."
        return "More time would probably help: the search finished no model."
    early_end = record["budget"] and record["seconds"] < ENDED_EARLY * record["budget"]
    if early_end and record["status"] == "ok" and not capped and not search.get("interrupted"):
        return "More time would not help: the search ran out of things to try before its deadline."
    if len(scored) < FEW_TRIALS:
        count = f"{len(scored)} trials were" if len(scored) != 1 else "1 trial was"
        return f"{more} would probably help: only {count} scored."
    if (late := sum(t["status"] == "timeout" for t in trials)) > MANY_TIMEOUTS * len(trials):
        return f"More time would probably help: {late} of {len(trials)} trials ran out of it."
    first, last = scored[0]["at"], scored[-1]["at"]
    best = max(trial["score"] for trial in scored)
    gain = best - max(t["score"] for t in scored if t["at"] <= (first + last) / 2)
    # A perfect score is 1, or 0 for a negated loss.
    gap = abs(best if search.get("metric", "").startswith("neg_") else 1 - best)
    error = search.get("score_error")
    notable = NOTABLE_ERROR_SHARE * error if error else NOTABLE_GAP_SHARE * gap
    if gain > notable:
        course = f"the second half of the search still improved the score by {number_text(gain)}"
        return f"{more} would probably help: {course}."
    reached = next(trial["at"] for trial in scored if trial["score"] >= best - notable)
    return (
        f"{more} would probably not help: the search ran until {last:.0f} s, and after "
        f"{reached:.0f} s no model was better by more than {notable:.2g}."
    )
