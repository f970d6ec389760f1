"""Changes to the whole process that fits in several threads may want at once.

Each is made by the first thread to ask for it, and undone by the last to leave. If every thread
restored what it had found, the last one would restore another's change.
"""

from __future__ import annotations

import threading
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any, Callable

from threadpoolctl import threadpool_limits

#: Warnings to the user name the user's line, so they pass this filter.
_LIBRARY_MODULES = r"(timeboxml|sklearn|scipy|numpy|pandas|lightgbm)(\.|$)"


class _Counted:
    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change, self._lock, self._users, self._undo = change, threading.Lock(), 0, ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._undo.enter_context(self._change())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._undo.close()


@contextmanager
def _ignoring_libraries() -> Iterator[None]:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module=_LIBRARY_MODULES)
        yield


#: Mends the filters after scikit-learn, whose own changes to them are not safe in threads.
kept_warning_filters = _Counted(warnings.catch_warnings)
quiet_libraries = _Counted(_ignoring_libraries)
_one_blas_thread = _Counted(lambda: threadpool_limits(1, "blas"))


@contextmanager
def single_threaded() -> Iterator[None]:
    # BLAS has one limit for the process, and OpenMP one for each thread.
    with _one_blas_thread, threadpool_limits(1, "openmp"):
        yield
