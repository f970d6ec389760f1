"""The command threshold."""

from __future__ import annotations

from argparse import Namespace

from timeboxml.api.prediction import FittedClassifier, FittedEstimator
from timeboxml.cli.messages import warn
from timeboxml.data.atomic import check_writable
from timeboxml.data.paths import is_stdout
from timeboxml.errors import InputError, error_at
from timeboxml.persistence.models import load_model


def threshold_command(given: Namespace) -> int:
    if given.rule is not None:
        return _store(given)
    if given.output:
        raise InputError("there is no threshold to store; give one after the model, such as 0.2")
    model = _classifier(FittedEstimator.load(given.model, given.allow_pickle), given)
    print(threshold_sentence(model))
    if model.pos_label_ is not None and model.result_.threshold_curves:
        from timeboxml.cli.display import print_table  # Late, so that a fit does not wait for it.

        table = model.thresholds_
        shown = table[~(table["recall"] * 10).round().duplicated()]
        rows = ([f"{at:g}", *(f"{v:.1%}" for v in shares)] for at, *shares in shown.to_numpy())
        print_table(["Threshold", "Rows flagged", "Precision", "Recall"], rows)
    return 0


def _store(given: Namespace) -> int:
    from timeboxml.api.estimators import load_estimator  # It imports scikit-learn.

    check_writable(output := given.output or given.model)
    model = load_estimator(given.model, given.allow_pickle, given.text_model)
    # Loading blanks the options that would import code, and the file must not lose them.
    model.set_params(**getattr(load_model(given.model, given.allow_pickle), "parameters", {}))
    classifier = _classifier(model, given)
    warn(classifier._apply_threshold(given.rule, "the threshold"))
    model.save(output)
    if not is_stdout(output):
        print(threshold_sentence(classifier), f"Wrote {output}", sep="\n")
    return 0


def _classifier(model: FittedEstimator, given: Namespace) -> FittedClassifier:
    if not isinstance(model, FittedClassifier):
        raise error_at(
            given.model, None, "predicts numbers, and has no threshold; give a classifier"
        )
    return model


def threshold_sentence(model: FittedClassifier) -> str:
    """Say when a class is predicted, and for two classes the validation recall and precision."""
    if model.pos_label_ is None:
        thresholds = model._thresholds
        each = ", ".join(f"{str(c)!r} {t:.3g}" for c, t in zip(model.classes_, thresholds))
        if model._classes.multilabel:
            return f"A label is predicted from its threshold up: {each}."
        if len(set(thresholds)) == 1:
            return "The likeliest class is predicted."
        return f"The class with the highest ratio of probability to threshold is predicted: {each}."
    threshold = float(model._thresholds[0])
    said = f"The positive class is {str(model.pos_label_)!r}, "
    said += f"predicted over a probability of {threshold:.4g}."
    for curve in model.result_.threshold_curves:
        precision, recall = curve.at(threshold)
        if threshold > curve.thresholds[-1]:  # The curve has no counts for so high a threshold.
            said += f" Validation recall at most {curve.recall[-1]:.0%}."
        elif curve.base_rate:
            said += f" Validation recall {recall:.0%}, precision {precision:.0%}."
    return said
