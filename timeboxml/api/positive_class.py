"""Which of two classes a metric such as F1 is about."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from timeboxml.arrays import Array
from timeboxml.errors import InputError

_YES = (1.0, "true", "yes")


def positive_class(classes: Array, counts: Array, wanted: Any) -> int:
    """Its index. Unless one is `wanted`, it is 1, true or yes, or else the rarer class."""
    keys = [_key(label) for label in classes]
    if wanted is None:
        yes = [at for at, key in enumerate(keys) if key in _YES]
        return yes[-1] if yes else len(classes) - 1 - int(counts[::-1].argmin())
    # A command line gives text, so "1" and "true" must find 1 and True.
    for forms, form in ((classes.tolist(), wanted), (keys, _key(wanted))):
        if form in forms:
            return int(forms.index(form))
    known = " or ".join(map(repr, classes.tolist()))
    raise InputError(f"the positive class {wanted!r} is not among the labels; give {known}")


def _key(label: Any) -> float | str:
    text = str(label).strip().lower()
    with suppress(ValueError):
        return float(text)
    return text
