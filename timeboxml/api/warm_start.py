"""The temporary checkpoints in which estimators with `warm_start` keep their trials."""

from __future__ import annotations

import weakref
from contextlib import ExitStack
from pathlib import Path

from timeboxml.runtime.scratch import scratch_folder

#: Each estimator's folder. As an attribute, it would be shared with copies, pickles and files.
_FOLDERS: weakref.WeakKeyDictionary[object, tuple[Path, weakref.finalize]] = (  # type: ignore[type-arg]
    weakref.WeakKeyDictionary()
)


def trials_folder(estimator: object) -> Path:
    """Return the estimator's own folder, which lasts as long as the estimator does."""
    if estimator not in _FOLDERS:
        stack = ExitStack()
        folder = stack.enter_context(scratch_folder())
        _FOLDERS[estimator] = folder, weakref.finalize(estimator, stack.close)
    return _FOLDERS[estimator][0]


def forget_trials(estimator: object) -> None:
    if kept := _FOLDERS.pop(estimator, None):
        kept[1]()
