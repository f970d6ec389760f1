"""A report's first sentences: what is predicted, how well, and against which baseline."""

from __future__ import annotations

import math
from statistics import fmean

from timeboxml.inspection.overview import TargetOverview
from timeboxml.inspection.validation_errors import ClassCounts, RegressionErrors
from timeboxml.metrics.wording import metric_name, score_text
from timeboxml.report.page import Record
from timeboxml.report.run import ModelView
from timeboxml.report.thresholds import TwoClasses
from timeboxml.report.wording import amount, joined, named, percent

#: A gain of fewer standard errors than this is not called one.
_CLEAR_GAIN = 2.0
#: Under this share of positive rows, always answering "no" is so often right that accuracy
#: misleads.
_RARE_SHARE = 0.2
#: A threshold that finds less of the positive rows says little of the model, so the rows that rank
#: highest are described too.
_LOW_RECALL, _TOP_SHARE = 0.1, 0.1
_NAMED_TARGETS = 3
_SEASON_DAYS = {"a day": 1, "a week": 7, "a year": 365}
#: What a model that has learned nothing scores, whatever the data.
_CHANCE_SCORES = {"roc_auc": 0.5, "roc_auc_ovr": 0.5, "r2": 0.0}


def verdict(view: ModelView) -> str:
    record, targets = view.record, view.targets
    if record.answer == "prior":
        cause = f", since {record.prior_reason}" if record.prior_reason else ""
        findings = [f"It has learned nothing{cause}, and gives every row the same answer."]
    elif not targets or not all(one.errors for _, one in targets):
        findings = _by_score(view)
    elif len(targets) > 1:
        findings = _of_several(view)
    else:
        findings = _of_one(view, targets[0][1])
    return " ".join([_subject(view), *findings])


def _subject(view: ModelView) -> str:
    names, inputs = joined(list(map(named, view.target_names))), view.result.inputs
    only = view.targets[0][1] if len(view.targets) == 1 else None
    if view.positive is not None:
        share = f", as it is in {percent(only.distribution[1] / only.rows)} of rows" if only else ""
        return f"The model predicts whether {names} is {named(view.positive)}{share}."
    if classes := view.classes:
        if classes.multilabel:
            return f"The model predicts which of {len(classes.labels):,} labels apply to a row."
        return f"The model predicts {names}, which has {len(classes.labels):,} classes."
    what = f"predicts {names}"
    if known := inputs.series:
        what = f"forecasts {names}" + (f" for {len(known.rows):,} series" if known.keys else "")
    if only and (ends := only.distribution) and ends[0] < ends[2]:
        joint = "; nine values in ten lie" if inputs.series else ", which in nine rows of ten lies"
        what += f"{joint} between {amount(ends[0])} and {amount(ends[2])}"
    return f"The model {what}."


def _where(view: ModelView) -> str:
    later = "later " if view.overview and view.overview.is_chronological else ""
    return f"On {later}rows that it had not learned from"


def _of_one(view: ModelView, target: TargetOverview) -> list[str]:
    errors = target.errors
    if isinstance(errors, RegressionErrors):
        return [
            f"{_where(view)}, it is off by {amount(errors.mean_absolute)} on average.",
            _against_baselines(view, target, errors),
        ]
    if view.positive is not None:
        unknown = "The validation rows hold only one class, so its quality is not known."
        return _of_two_classes(view, counts) if (counts := TwoClasses.of(view)) else [unknown]
    if isinstance(errors, ClassCounts) and view.classes and view.classes.multilabel:
        return _of_labels(view, target, errors)
    return _of_many_classes(view, errors) if isinstance(errors, ClassCounts) else []


def _less(own: float, baseline: float) -> str:
    change = abs(1 - own / baseline)
    size = f"{change:.0%}" if 0.01 < change < 0.99 else percent(change)
    return f"{size} {'less' if own <= baseline else 'more'} than"


def _naive_errors(series: Record | None) -> tuple[float, float] | None:
    """Return the absolute errors of the model and of the seasonal-naive forecast, on one scale."""
    overall = series["all"] if series else {}
    own, naive = (overall.get(name, {}).get("wape") for name in ("model", "seasonal_naive"))
    return (own, naive) if own is not None and naive else None


def _repeated(view: ModelView) -> str:
    """Return what the seasonal-naive forecast repeats."""
    if not (known := view.result.inputs.series):
        return "the last season"
    if known.season == 1:
        return "the last value"
    days = known.season * known.frequency.mean_step if known.timeline.is_date else 0.0
    spans = (
        name for name, length in _SEASON_DAYS.items() if math.isclose(days, length, rel_tol=0.01)
    )
    return f"the value of {next(spans, f'{known.season:,} steps')} earlier"


def _against_baselines(view: ModelView, target: TargetOverview, errors: RegressionErrors) -> str:
    own, baseline = errors.mean_absolute, errors.baseline
    is_clear = baseline > 0 and abs(baseline - own) > _CLEAR_GAIN * errors.gain_error
    gain = _less(own, baseline) if is_clear else "not clearly less than"
    guess = f"{gain} that of always guessing the median of {amount(target.distribution[1])}"
    series = next(iter(view.record.by_series), None)
    if pair := _naive_errors(series):
        naive = f"{_less(*pair)} that of repeating {_repeated(view)}"
        return f"That error is {naive}, and {guess}."
    # A model of the mean of a skewed target, or of a high quantile, may be good and yet lose here.
    record, constant = view.record, target.baseline_score
    score = record.expected_score
    is_better = score is not None and constant is not None and score > constant
    if is_better and not (is_clear and own < baseline):
        scores = " against ".join(score_text(record.metric, one or 0) for one in (score, constant))
        is_sure = record.score_interval and record.score_interval[0] > (constant or 0)
        return (
            f"That error is {guess}, but by the {metric_name(record.metric)}, for which it was "
            f"fitted, it {'beats' if is_sure else 'may beat'} any constant guess: {scores}."
        )
    return f"That error is {guess}, which is off by {amount(baseline)}."


def _of_several(view: ModelView) -> list[str]:
    sizes, gains = [], []
    series = [*view.record.by_series, *[None] * len(view.targets)]
    pairs = [_naive_errors(one) for one in series[: len(view.targets)]]
    for (name, target), pair in zip(view.targets, pairs):
        if isinstance(errors := target.errors, RegressionErrors):
            sizes.append(f"{amount(errors.mean_absolute)} for {named(name)}")
            own, baseline = pair if pair and all(pairs) else (errors.mean_absolute, errors.baseline)
            gains += [own / baseline] if baseline else []
    baseline_name = "always guessing each one's median"
    if all(pairs):
        baseline_name = f"repeating {_repeated(view)}"
    first = f"{_where(view)}, it is off on average by {joined(sizes)}."
    if not gains:
        return [first]
    if len(gains) > _NAMED_TARGETS:
        return [
            first,
            f"On average the errors are {_less(fmean(gains), 1)} those of {baseline_name}.",
        ]
    each = joined([_less(gain, 1).removesuffix(" than") for gain in gains])
    return [first, f"Those errors are {each} than those of {baseline_name}."]


def _of_two_classes(view: ModelView, counts: TwoClasses) -> list[str]:
    rows, positives, threshold = counts.rows, counts.positives, view.thresholds[0]
    (flagged, found), share = counts.at(threshold), positives / rows
    start = f"{_where(view)}, at its threshold of {threshold:.3g}, it finds"
    if found < _LOW_RECALL * positives:
        few = f"only {percent(found / positives)}" if found else "none"
        ranked = [
            f"In the {percent(top / rows)} of rows that it ranks highest, it finds "
            f"{_lift(counts, top, hits)}."
            for top, hits in map(counts.at, counts.thresholds_for([_TOP_SHARE]))
        ]
        return [f"{start} {few} of these cases.", *ranked]
    first = (
        f"{start} {percent(found / positives)} of these cases, "
        f"and {percent(found / flagged)} of its alerts are right."
    )
    if share < _RARE_SHARE:
        lift = _lift(counts, flagged, found)
        return [first, f"It flags {percent(flagged / rows)} of rows, and among them finds {lift}."]
    right = (rows - positives - flagged + 2 * found) / rows
    commonest = view.class_names[share > 0.5]
    return [first, _against_commonest(right, max(share, 1 - share), commonest, "It is right in")]


def _lift(counts: TwoClasses, flagged: float, found: float) -> str:
    share = counts.positives / counts.rows
    by_chance = flagged * share
    noise = math.sqrt(by_chance * (1 - share) * max(0.0, 1 - flagged / counts.rows))
    if found - by_chance <= _CLEAR_GAIN * noise:
        return "no more than a lucky random pick might"
    return f"{found / by_chance:.1f} times as many as a random pick would"


def _against_commonest(right: float, share: float, commonest: str, start: str) -> str:
    return (
        f"{start} {percent(right)} of rows, against {percent(share)} for always answering "
        f"{named(commonest)}."
    )


def _of_many_classes(view: ModelView, counts: ClassCounts) -> list[str]:
    rows, commonest = counts.actual.sum(), int(counts.actual.argmax())
    start = f"{_where(view)}{_at_earlier_thresholds(view)}, it is right in"
    shares = counts.right.sum() / rows, counts.actual[commonest] / rows
    recalls = {
        name: right / actual
        for name, right, actual in zip(view.class_names, counts.right, counts.actual)
        if actual
    }
    worst = min(recalls, key=recalls.__getitem__)
    weakest = f"It does worst on {named(worst)}, where it finds {percent(recalls[worst])} of rows."
    first = _against_commonest(*shares, view.class_names[commonest], start)
    return [first, weakest] if recalls[worst] < 1 else [first]


def _of_labels(view: ModelView, target: TargetOverview, counts: ClassCounts) -> list[str]:
    actual, predicted, right = (
        one.sum() for one in (counts.actual, counts.predicted, counts.right)
    )
    shares = counts.actual / target.validation_rows
    usual = fmean(max(share, 1 - share) for share in shares)
    precision = f", and {percent(right / predicted)} of those that it gives are right"
    return [
        f"{_where(view)}{_at_earlier_thresholds(view)}, it finds {percent(right / max(actual, 1))} "
        f"of the labels that apply{precision if predicted else ''}.",
        f"Of its yes-or-no answers {percent(1 - (target.mistake_share or 0))} are right, against "
        f"{percent(usual)} for always giving each label's commoner answer.",
    ]


def _at_earlier_thresholds(view: ModelView) -> str:
    return "" if view.has_fitted_thresholds else ", and before its thresholds were changed"


def _by_score(view: ModelView) -> list[str]:
    """Return what the record alone tells, for a model that has no summary of its errors."""
    record = view.record
    score = record.blend_score if record.expected_score is None else record.expected_score
    if score is None or math.isnan(score):
        return ["It was not validated, so how well it does is not known; give the fit more time."]
    mean = "mean " if record.targets else ""
    text = f"Its {mean}{metric_name(record.metric)} is {score_text(record.metric, score)}"
    text += " on rows that it had not learned from"
    if (chance := _CHANCE_SCORES.get(record.metric)) is not None:
        text += f", where 1 is perfect and a constant guess gets {chance:g}"
    series = record.by_series[0] if len(record.by_series) == 1 else None
    if pair := _naive_errors(series):
        naive = f"Its error is {_less(*pair)} that of repeating {_repeated(view)}."
        return [f"{text}.", naive]
    return [f"{text}."]
