"""Playing matches on a Dask cluster, which gives a dead worker's match to another."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import Any, Callable, TypeVar

from timeboxml.errors import InputError, one_line

CONNECT_SECONDS = 15
_RESUME = "run the same command to resume"

Key = TypeVar("Key")
Job = TypeVar("Job")
Result = TypeVar("Result")


def map_on_cluster(
    function: Callable[[Job], Result], jobs: Mapping[Key, Job], address: str
) -> Iterator[tuple[Key, Result]]:
    """Each job's result, as it arrives."""
    try:
        from distributed import KilledWorker, as_completed
        from distributed.comm.core import CommClosedError
    except ImportError:
        raise InputError("--scheduler needs Dask; install timeboxml's extra [dask]") from None
    with _connected(address) as client:
        try:
            _require_package("scheduler", client.run_on_scheduler)
            _require_package("worker", client.run)
            futures = {client.submit(function, job, pure=False): key for key, job in jobs.items()}
            for future in as_completed(futures):
                yield futures[future], future.result()
        except KilledWorker:
            cause = f"workers keep dying under {jobs[futures[future]]}"
            remedy = "see that each has timeboxml, or lower --memory-gb"
            raise InputError(f"{cause}; {remedy}, and {_RESUME}") from None
        except Exception as error:
            if isinstance(error, (CancelledError, CommClosedError)) or client.status != "running":
                cause = f"lost the Dask scheduler at {address}"
                raise InputError(f"{cause}; start it again, and {_RESUME}") from None
            if isinstance(error, InputError):
                raise
            cause = f"the Dask cluster failed ({one_line(error)})"
            raise InputError(f"{cause}; mend it, and {_RESUME}") from None


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    from distributed import Client

    # Dask logs, with tracebacks, the very faults that are raised here as one line.
    for name in ("distributed", "distributed.client", "tornado"):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    try:
        client = Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler at {address} ({one_line(error)}); start dask scheduler"
        ) from None
    with client:
        yield client


def _require_package(role: str, run: Callable[[Callable[[], None]], object]) -> None:
    """The scheduler unpickles every job, so it needs the package as the workers do."""

    def load() -> None:  # A local function travels as code, so it arrives without the package.
        import timeboxml.challenge.cluster  # noqa: F401

    try:
        run(load)
    except ImportError as error:
        cause = f"a Dask {role} cannot import timeboxml ({one_line(error)})"
        raise InputError(f"{cause}; install this release there, and {_RESUME}") from None
