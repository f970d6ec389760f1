"""The parts of their docstrings that the classifier and the regressor share."""

from __future__ import annotations

import inspect
import textwrap
from typing import TypeVar

from timeboxml.fitting.spec import OPTIONS, PARAMETERS, FitSpec

Class = TypeVar("Class", bound=type)


def _parameter(name: str) -> str:
    declared, default = OPTIONS[name], getattr(FitSpec, name)
    usual = "optional" if default is None else f"default={default!r}"
    text = textwrap.fill(
        declared.help, 96, initial_indent=" " * 4, subsequent_indent=" " * 4, break_on_hyphens=False
    )
    return f"{name} : {declared.values.type}, {usual}\n{text}"


class _Attributes:
    """
    validation_score_ : float
        The score to expect on new rows. Higher is better, so an error is negated.
    validation_interval_ : (float, float)
        The 90% range of that score, on as many new rows as validated.
    time_advice_ : str
        A sentence that says whether a longer search would probably help, and why.
    oof_predictions_ : ndarray
        Out-of-fold predictions for the rows of `fit`; NaN for any that never validated.
    feature_importances_ : ndarray
        Permutation importance, by column of X, on held-out rows. It is masked for any column that
        was not measured.
    table_importances_ : Series
        After a fit with `tables`: the same for all features of a table at once.
    partial_dependence_ : dict of DataFrame
        By leading column: the mean prediction at several of its values.
    schema_ : DataFrame
        What each column was taken for.
    ensemble_ : DataFrame
        The blend's members and their weights.
    leaderboard_ : DataFrame
        The trials that have a validation score, the best first.
    history_ : DataFrame
        Every trial in order.
    n_features_in_ : int
        The number of columns of X, and of features from related tables.
    feature_names_in_ : ndarray
        Their names, if they all are strings.
    """


def with_shared_sections(cls: Class) -> Class:
    """Fill in the parameters, as `FitSpec` declares them, and the attributes that both have."""
    parts = {
        "parameters": "\n".join(map(_parameter, PARAMETERS)),
        "attributes": inspect.getdoc(_Attributes),
    }
    cls.__doc__ = inspect.cleandoc(cls.__doc__ or "").format(**parts)
    return cls
