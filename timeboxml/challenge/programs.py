"""The ingestion and scoring programs, as the platforms start them."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Callable

from timeboxml.challenge.ingestion import Options, ingest
from timeboxml.challenge.metadata import read_metadata
from timeboxml.challenge.progress import PlainProgress
from timeboxml.challenge.score_files import write_scores
from timeboxml.challenge.scoring import duration, find_references, score_all
from timeboxml.errors import InputError, one_line
from timeboxml.runtime.clock import process_start

INTERRUPTED_EXIT = 130


def ingestion_program(arguments: Sequence[str], default_submission: Path) -> int:
    started = process_start()
    parser = _ingestion_parser()
    parser.add_argument("ingestion_dir", nargs="?")
    parser.add_argument("submission_dir", nargs="?", type=Path, default=default_submission)
    given = parser.parse_args(arguments)

    def run() -> int:
        submission = given.submission_dir
        if reason := _reason_to_stand_by(submission):
            sys.stdout.write(f"Nothing to run: {reason}.\n")
            return 0
        return _ingest(given, Options(submission, total_budget=given.total_budget), started)

    return _reporting_errors(run)


def own_command_program(arguments: Sequence[str], submission: Path) -> int:
    started = process_start()
    parser = _ingestion_parser()
    parser.add_argument("program_dir", nargs="?")
    given = parser.parse_args(arguments)
    options = Options(submission, total_budget=given.total_budget, run_commands=False)
    return _reporting_errors(lambda: _ingest(given, options, started))


def _ingestion_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description="Run a submission on every data set in INPUT.")
    parser.add_argument("input", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--total-budget", type=float, help="seconds for all data sets together")
    return parser


def _reason_to_stand_by(submission: Path) -> str:
    has_command = "command" in read_metadata(submission / "metadata")
    if any(submission.glob("*.predict")) and not (
        has_command or (submission / "model.py").exists()
    ):
        return "the submission holds results, which Codabench passes to the scorer itself"
    # Codalab alone puts the submission on PYTHONPATH, and it starts the command beside us.
    if has_command and str(submission) in os.environ.get("PYTHONPATH", "").split(os.pathsep):
        return "Codalab runs the submission's own command"
    return ""


def _ingest(given: argparse.Namespace, options: Options, started: float) -> int:
    records = ingest(given.input, given.output, options, PlainProgress(), started)
    # After a non-zero exit Codalab scores nothing, so one failed data set must not cause one.
    return int(all(record["status"] == "error" for record in records))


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
