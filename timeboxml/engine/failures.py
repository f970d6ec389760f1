"""Telling a fault in timeboxml's own code from the failure of an estimator that it was given."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from timeboxml.errors import InputError, one_line


class TrialFailedWarning(RuntimeWarning):
    """A fit raised an exception in timeboxml's own code. The run's record has the traceback."""


@contextmanager
def foreign_errors_as_input() -> Iterator[None]:
    """Around a user's estimator or an evolved pipeline, which may refuse the data at hand."""
    try:
        yield
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_ours = frame.f_globals.get("__name__", "").startswith("timeboxml.")
        if is_ours or isinstance(error, MemoryError):
            raise
        raise InputError(one_line(error)) from error
