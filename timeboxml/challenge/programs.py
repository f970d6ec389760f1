"""The ingestion and scoring programs, as the platforms start them."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Callable

from timeboxml.challenge.ingestion import Options, ingest
from timeboxml.challenge.progress import PlainProgress
from timeboxml.challenge.score_files import write_scores
from timeboxml.challenge.scoring import duration, find_references, score_all
from timeboxml.errors import InputError, one_line
from timeboxml.runtime.clock import process_start

INTERRUPTED_EXIT = 130


def ingestion_program(arguments: Sequence[str], default_submission: Path) -> int:
    started = process_start()
    parser = argparse.ArgumentParser(description="Run a submission on every data set in INPUT.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("ingestion_dir", nargs="?")
    parser.add_argument("submission_dir", nargs="?", type=Path, default=default_submission)
    parser.add_argument("--total-budget", type=float, help="seconds for all data sets together")
    given = parser.parse_args(arguments)

    def run() -> int:
        submission = given.submission_dir
        if any(submission.glob("*.predict")) and not (submission / "model.py").exists():
            # Codabench starts ingestion for results too, and passes them to the scorer itself.
            sys.stdout.write("The submission holds results and no code: nothing to run.\n")
            return 0
        options = Options(submission, total_budget=given.total_budget)
        records = ingest(given.input, given.output, options, PlainProgress(), started)
        # After a non-zero exit Codalab scores nothing, so a failed data set must not cause one.
        return int(all(record["status"] == "error" for record in records))

    return _reporting_errors(run)


def scoring_program(arguments: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(description="Score INPUT/res against INPUT/ref.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    given = parser.parse_args(arguments)

    def run() -> int:
        scores = score_all(find_references(given.input / "ref"), given.input / "res")
        write_scores(scores, duration(given.input / "res"), given.output)
        for entry in scores:
            remark = entry.reason or entry.metric
            sys.stdout.write(f"{entry.reference.title}: {entry.score:.4f} ({remark})\n")
        return int(any(entry.bad_reference for entry in scores))

    return _reporting_errors(run)


def _reporting_errors(run: Callable[[], int]) -> int:
    try:
        return run()
    except (InputError, OSError) as error:
        sys.stderr.write(f"error: {one_line(error)}\n")
        return 1
    except KeyboardInterrupt:
        sys.stderr.write("interrupted; finished data sets are kept\n")
        return INTERRUPTED_EXIT
