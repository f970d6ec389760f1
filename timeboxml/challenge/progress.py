"""How ingestion reports its progress: plain lines, unless a terminal display takes over."""

from __future__ import annotations

import sys

from timeboxml.challenge.records import Record
from timeboxml.runtime.journal import Account


class Progress:
    """Says nothing."""

    def begin(self, name: str, budget: float) -> None:
        pass

    def update(self, seconds: float, account: Account, memory_bytes: int) -> None:
        pass

    def end(self, record: Record) -> None:
        pass


class PlainProgress(Progress):
    def begin(self, name: str, budget: float) -> None:
        sys.stdout.write(f"{name}: started, with {budget:.4g} s\n")
        sys.stdout.flush()

    def end(self, record: Record) -> None:
        stream = sys.stdout if record["status"] == "ok" else sys.stderr
        stream.write(summary_line(record) + "\n")
        stream.flush()


def summary_line(record: Record) -> str:
    if record["status"] != "ok":
        kept = {"none": "no", "model": "the model's"}.get(record["answer"], record["answer"])
        return f"{record['name']}: {record['status']}: {record['detail']} ({kept} predictions)"
    line = f"{record['name']}: ok in {record['seconds']:.1f} s, {record['peak_memory_mb']} MB"
    if reason := record["search"].get("prior_reason"):
        return f"{line}, prior predictions: {reason}"
    if fallback := record["search"].get("fallback"):
        return f"{line}; {fallback}"
    return f"{line}, {len(record['trials'])} trials" if record["trials"] else line
