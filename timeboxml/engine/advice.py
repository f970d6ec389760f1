"""Whether more time would help, judged by how the search went."""

from __future__ import annotations

from timeboxml.engine.record import CONSTANT_TARGET, FitRecord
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


def time_advice(record: FitRecord, was_stopped: bool = False) -> str:
    """Say whether more time would help. A run `was_stopped` if it crashed or broke a limit."""
    scored, trials = record.scored, record.trials
    capped = len(trials) >= (record.max_trials or float("inf"))
    more = "More trials" if capped else "More time"
    if record.prior_reason == CONSTANT_TARGET:
        return "More time would not help: there is nothing to learn."
    if record.answer != "model" or record.fallback:
        return "More time would probably help: the search finished no model."
    if record.converged:
        return "More time would probably not help: the search ended when it had stopped improving."
    early_end = record.budget and record.seconds < ENDED_EARLY * record.budget
    if early_end and not (was_stopped or capped or record.interrupted):
        return "More time would not help: the search ran out of things to try before its deadline."
    if len(scored) < FEW_TRIALS:
        count = f"{len(scored)} trials were" if len(scored) != 1 else "1 trial was"
        return f"{more} would probably help: only {count} scored."
    if (late := sum(trial.status == "timeout" for trial in trials)) > MANY_TIMEOUTS * len(trials):
        return f"More time would probably help: {late} of {len(trials)} trials ran out of it."
    first, last = scored[0][0].at, scored[-1][0].at
    best = max(score for _, score in scored)
    gain = best - max(score for trial, score in scored if trial.at <= (first + last) / 2)
    # A perfect score is 1, or 0 for a negated loss.
    gap, error = abs(best if record.metric.startswith("neg_") else 1 - best), record.score_error
    notable = NOTABLE_ERROR_SHARE * error if error else NOTABLE_GAP_SHARE * gap
    if gain > notable:
        course = f"the second half of the search still improved the score by {number_text(gain)}"
        return f"{more} would probably help: {course}."
    reached = next(trial.at for trial, score in scored if score >= best - notable)
    return (
        f"{more} would probably not help: the search ran until {last:.0f} s, and after "
        f"{reached:.0f} s no model was better by more than {notable:.2g}."
    )
