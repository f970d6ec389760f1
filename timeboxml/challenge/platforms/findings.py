"""What `check` reports."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    text: str
    #: A warning may fail on another platform or setting; anything else will fail on this one.
    warning: bool = False

    def within(self, part: str) -> Finding:
        return Finding(f"{part}: {self.text}", self.warning)
