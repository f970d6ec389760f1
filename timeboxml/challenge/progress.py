"""How ingestion reports its progress: plain lines, unless a terminal display takes over."""

from __future__ import annotations

import math
import sys

from timeboxml.challenge.records import RECORD_SUFFIX, Record
from timeboxml.runtime.journal import Account

#: What a failed run leaves behind, by the "answer" of its record.
_KEPT_PREDICTIONS = {
    "none": "no predictions",
    "prior": "a constant guess is scored",
    "model": "the model's predictions are kept",
}


class Progress:
    """A listener to the progress of ingestion. This base class shows nothing."""

    def begin(self, name: str, budget: float) -> None:
        pass

    def update(self, seconds: float, account: Account, memory_bytes: int) -> None:
        pass

    def output(self, text: str) -> None:
        """Receive what the submission printed."""

    def end(self, record: Record) -> None:
        pass


class PlainProgress(Progress):
    """A listener that prints a line when a data set starts, and one when it ends."""

    def begin(self, name: str, budget: float) -> None:
        limit = f"{budget:.4g} s" if math.isfinite(budget) else "no deadline"
        sys.stdout.write(f"{name}: started, with {limit}\n")
        sys.stdout.flush()

    def end(self, record: Record) -> None:
        stream = sys.stdout if record["status"] == "ok" else sys.stderr
        stream.write(summary_line(record) + "\n")
        stream.flush()


class PlatformProgress(PlainProgress):
    """A listener that also prints the submission's output, for the log that entrants see."""

    def output(self, text: str) -> None:
        if text:
            sys.stdout.write(text.rstrip() + "\n")


def own_faults(record: Record) -> list[Record]:
    """Return the trials that failed in timeboxml's own code."""
    return [trial for trial in record["trials"] if trial.get("traceback")]


def summary_line(record: Record) -> str:
    if record["status"] != "ok":
        kept = _KEPT_PREDICTIONS.get(record["answer"], record["answer"])
        return f"{record['name']}: {record['status']}: {record['detail']} ({kept})"
    line = f"{record['name']}: ok in {record['seconds']:.1f} s, {record['peak_memory_mb']} MB"
    if reason := record["search"].get("prior_reason"):
        line += f"; every row gets the same prediction, since {reason}"
    elif fallback := record["search"].get("fallback"):
        line += f"; {fallback}"
    elif record["trials"]:
        line += f", {len(record['trials'])} trials"
    if faults := own_faults(record):
        cause = f"{len(faults)} failed in timeboxml's own code ({faults[0]['detail']})"
        line += f"; warning: {cause}; see the tracebacks in {record['name']}{RECORD_SUFFIX}"
    return line
