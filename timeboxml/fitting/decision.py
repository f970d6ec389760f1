"""Choosing a classifier's thresholds: by the user's rule, or so that its rare classes are found."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, Any

import numpy as np

from timeboxml.arrays import Array
from timeboxml.data.tables.names import listed
from timeboxml.data.task import Task
from timeboxml.ensemble.rare_classes import Overlooked, useful_thresholds
from timeboxml.ensemble.threshold_curve import ThresholdCurve
from timeboxml.errors import InputError
from timeboxml.fitting.threshold_rule import PRECISION, PROBABILITY, RULES, ThresholdRule
from timeboxml.metrics.metric import Wants
from timeboxml.preparation.classes import Classes

if TYPE_CHECKING:
    from timeboxml.engine.answer import Answer
    from timeboxml.fitting.result import FitResult
    from timeboxml.fitting.spec import FitSpec
    from timeboxml.preparation.prepare import Prepared

#: Thresholds are chosen on at most so many probabilities, which takes about a tenth of a second.
_MOST_VALUES = 1_000_000
#: A curve's fewest and most points, and the total that the curves of many labels share.
_FEWEST_POINTS, _POINTS, _ALL_POINTS = 20, 100, 1000
_NAMED_CLASSES = 3


@dataclass(frozen=True)
class Decision:
    thresholds: Array
    #: For two classes, or for each label, if any rows validated.
    curves: tuple[ThresholdCurve, ...] = ()
    warnings: tuple[str, ...] = ()


def checked_rule(given: Any, classes: Classes | None, name: str = "threshold") -> ThresholdRule:
    """Return the user's rule, or raise `InputError` if it does not suit these classes."""
    if not (rule := ThresholdRule.of(given)):
        raise InputError(f"{name} is {given!r}; give {RULES}")
    if classes is None:
        raise InputError(f"{name} is for classes, and this target is numeric; leave it out")
    count = len(classes.outputs)
    if rule.kind != PROBABILITY and classes.positive is None and not classes.multilabel:
        remedy = f"give {count} thresholds, for {listed(classes.labels.tolist())}"
        raise InputError(f"{name} {given!r} needs two classes, and there are {count}; {remedy}")
    if len(rule.values) not in (1, count):
        wanted = "one" if count == 1 else f"one, or {count}"
        raise InputError(f"{name} has {len(rule.values)} numbers; give {wanted}")
    return rule


def decision_of(
    answer: Answer, prepared: Prepared, spec: FitSpec, spell: Callable[..., str]
) -> Decision:
    """Return the thresholds of a fit that has ended with this answer."""
    classes, problem, decision = prepared.classes, prepared.problem, Decision(answer.thresholds)
    if classes is None:
        return decision
    if held := answer.validation:
        step = 1 + held.prediction.size // _MOST_VALUES
        rows, prediction = held.rows[::step], held.prediction[::step]
        truth, weights = problem.target.take(rows), problem.weights_at(rows)
        if truth.task is not Task.MULTICLASS:
            points = int(np.clip(_ALL_POINTS // truth.width, _FEWEST_POINTS, _POINTS))
            each = zip(prediction.T, truth.matrix().T > 0)
            curves = tuple(ThresholdCurve.of(*one, weights, points) for one in each)
            decision = replace(decision, curves=curves)
        if spec.threshold is None and problem.metric.wants is not Wants.LABELS:
            thresholds, overlooked = useful_thresholds(
                truth, prediction, weights, answer.thresholds
            )
            # A user who names a metric keeps the usual thresholds, and is only told of better ones.
            chosen = thresholds if spec.metric is None else answer.thresholds
            said = _overlooked_warnings(overlooked, classes, thresholds, spec.metric is None, spell)
            return replace(decision, thresholds=chosen, warnings=tuple(said))
    if spec.threshold is None:
        return decision
    return _by_rule(checked_rule(spec.threshold, classes), classes, decision)


def with_threshold(result: FitResult, given: Any, name: str) -> tuple[FitResult, Sequence[str]]:
    """Return the result with the thresholds that this rule gives, and any warnings."""
    rule = checked_rule(given, classes := result.classes, name)
    if not classes or (rule.needs_validation and not result.threshold_curves):
        cause = f"the model has no validation counts from which to choose a {rule.kind}"
        raise InputError(f"{cause}; refit it, or give a probability or costs")
    decision = _by_rule(rule, classes, Decision(result.thresholds, result.threshold_curves))
    spec = replace(result.spec, threshold=given if isinstance(given, str) else rule.values)
    return replace(result, thresholds=decision.thresholds, spec=spec), decision.warnings


def _by_rule(rule: ThresholdRule, classes: Classes, usual: Decision) -> Decision:
    if not rule.needs_validation:
        given = replace(usual, thresholds=np.resize(rule.values, len(classes.outputs)))
        is_multiclass = classes.positive is None and not classes.multilabel
        if is_multiclass and len(rule.values) == 1 and rule.values[0] != 0.5:
            cause = "one threshold for all classes changes nothing, so the likeliest is predicted"
            return replace(given, warnings=(f"{cause}; give one for each class",))
        return given
    thresholds, wanted, short = usual.thresholds.copy(), rule.values[0], []
    unknown = [] if usual.curves else classes.outputs
    for at, (label, curve) in enumerate(zip(classes.outputs, usual.curves)):
        if not curve.base_rate:
            unknown.append(label)
        elif rule.kind == PRECISION:
            thresholds[at] = curve.for_precision(wanted)
            if (best := curve.precision.max()) < np.float32(wanted):
                short.append(f"{best:.0%} for {_name(label)}")
        else:
            thresholds[at] = curve.for_recall(wanted)
    said = []
    if unknown:
        cause = f"the validation rows lack {_some(list(map(_name, unknown)))}"
        said.append(f"{cause}, so the wanted {rule.kind} is not applied; give more rows or time")
    if short:
        cause = f"no threshold has a precision of {wanted:.0%} on the validation rows"
        said.append(f"{cause}, so the most precise one is used ({_some(short)})")
    return replace(usual, thresholds=thresholds, warnings=tuple(said))


def _overlooked_warnings(
    overlooked: list[Overlooked],
    classes: Classes,
    thresholds: Array,
    applied: bool,
    spell: Callable[..., str],
) -> list[str]:
    """Say which rare classes the usual rule overlooks, and what the `thresholds` do about it.

    The figures of several classes are averaged.
    """
    is_multiclass = classes.positive is None and not classes.multilabel
    usual = "predicting the likeliest class" if is_multiclass else "a threshold of 0.5"
    kind, option, said = (
        "label" if classes.multilabel else "class",
        f"the option {spell('threshold')}",
        [],
    )

    def shares(each: list[Overlooked]) -> str:
        names = _some([_name(classes.by_number[one.number]) for one in each])
        share = fmean(one.usual_recall for one in each)
        return f"{share:.0%} of {kind} {names}" if len(each) == 1 else f"{share:.0%} of {names}"

    if helped := [one for one in overlooked if one.recall is not None]:
        better = f"{thresholds[0]:g}" if len(thresholds) == 1 else f"a threshold for each {kind}"
        recall, precision = np.mean(np.array([(one.recall, one.precision) for one in helped]), 0)
        found = f"{recall:.0%} (precision {precision:.0%})"
        if applied:
            outcome = f"so predict uses {better}, which finds {found}; {option} sets another"
        else:
            outcome = f"and {better} would find {found}; set it with {option}"
        said.append(f"{usual} finds {shares(helped)} in validation, {outcome}")
    if hopeless := [one for one in overlooked if one.recall is None]:
        cause = f"predict finds {shares(hopeless)} in validation"
        remedy = f"use the probabilities, or set one with {option}"
        said.append(f"{cause}, and no other threshold is clearly better; {remedy}")
    return said


def _name(label: Any) -> str:
    return repr(str(label))


def _some(parts: list[str]) -> str:
    more = len(parts) - _NAMED_CLASSES
    return ", ".join(parts[:_NAMED_CLASSES]) + (f" and {more} more" if more > 0 else "")
