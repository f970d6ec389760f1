"""Telling a fault in timeboxml's own code from the failure of an estimator that it was given."""

from __future__ import annotations

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from timeboxml.errors import InputError, one_line


class TrialFailedWarning(RuntimeWarning):
    """A fit raised an exception in timeboxml's own code. The run's record has the traceback."""


@contextmanager
def foreign_errors_as_input(is_own: bool) -> Iterator[None]:
    """Around an estimator that may refuse the data at hand.

    An evolved pipeline also holds steps of ours. A user's own is to blame wherever the error shows.
    """
    try:
        yield
    except Exception as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        is_ours = not is_own and frame.f_globals.get("__name__", "").startswith("timeboxml.")
        if is_ours or isinstance(error, MemoryError):
            raise
        raise InputError(one_line(error)) from error
