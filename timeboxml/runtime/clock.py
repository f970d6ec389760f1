"""Deadlines. The monotonic clock is shared by all processes, so they can be sent to workers."""

from __future__ import annotations

import time
from dataclasses import dataclass


def now() -> float:
    return time.monotonic()


def process_start() -> float:
    """When this program began. Call it at once: start-up is computation, so CPU time dates it."""
    return now() - time.process_time()


@dataclass(frozen=True, order=True)
class Deadline:
    at: float

    @classmethod
    def after(cls, seconds: float) -> Deadline:
        return cls(now() + seconds)

    @property
    def remaining(self) -> float:
        return max(0.0, self.at - now())

    @property
    def passed(self) -> bool:
        return now() >= self.at

    def earlier(self, seconds: float) -> Deadline:
        return Deadline(self.at - seconds)

    def share(self, fraction: float) -> Deadline:
        """The moment when this fraction of the remaining time is gone."""
        return Deadline.after(self.remaining * fraction)


class Stopwatch:
    def __init__(self) -> None:
        self._start = now()

    @property
    def seconds(self) -> float:
        return now() - self._start
