"""The commands that make, check and rehearse zips."""

from __future__ import annotations

import sys
from argparse import Namespace
from pathlib import Path

from timeboxml.challenge import kit
from timeboxml.challenge.archives import Files, zip_bytes
from timeboxml.challenge.platforms.bundle import Competition, build_bundles
from timeboxml.challenge.platforms.check import check_zip
from timeboxml.challenge.platforms.containers import resolve_python
from timeboxml.challenge.platforms.rehearsal import rehearse
from timeboxml.challenge.submission import submission_files
from timeboxml.cli.display import print_table
from timeboxml.cli.harness import locate_data
from timeboxml.data.atomic import replacing
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.scores import FAILURE_SCORE


def init_command(given: Namespace) -> int:
    from timeboxml.data.samples import write_samples  # It imports scikit-learn.

    files = kit.starter_files()
    for name in (*files, "sample_data"):
        if (given.folder / name).exists():
            raise error_at(given.folder / name, None, "exists already; give a new folder")
    given.folder.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (given.folder / name).write_bytes(
            content if isinstance(content, bytes) else content.read_bytes()
        )
    write_samples(given.folder / "sample_data")
    print(f"Edit {given.folder / 'model.py'}. Then, in that folder:")
    print("  timeboxml run sample_data --submission .\n  timeboxml submit")
    return 0


def submit_command(given: Namespace) -> int:
    if given.total_budget and given.kind != "2018":
        raise InputError("--total-budget is for --kind 2018; drop one of them")
    if given.kind == "results":
        files = kit.result_files(given.folder or Path("results"))
    elif given.kind == "2018":
        files = kit.own_command_files(given.folder or Path(), given.total_budget)
    else:
        files = submission_files(given.folder or Path())
    suffix = "" if given.kind == "model" else f"-{given.kind}"
    _write_zip(given.output or Path(f"dist/submission{suffix}.zip"), files)
    return 0


def bundle_command(given: Namespace) -> int:
    folders = locate_data(given.input, given.reference)
    competition = Competition.from_folders(given.title, given.time_limit, *folders)
    for platform, files in build_bundles(competition).items():
        _write_zip(given.output / f"{platform}-bundle.zip", files)
    budgets = sum(outline.info["time_budget"] for outline in competition.outlines)
    if budgets > given.time_limit:
        print(f"The budgets add up to {budgets:g} s and will shrink to fit --time-limit.")
    return 0


def check_command(given: Namespace) -> int:
    kind, findings = check_zip(given.zip)
    for finding in findings:
        print(f"{'warning' if finding.warning else 'error'}: {given.zip}: {finding.text}")
    if not findings:
        print(f"{given.zip}: a {kind}, with no fault found")
    return int(not all(finding.warning for finding in findings))


def rehearse_command(given: Namespace) -> int:
    rehearsal = rehearse(
        given.bundle, given.submission, given.platform, resolve_python(given.python)
    )
    for name, log in rehearsal.logs.items():
        print(f"--- {name}\n{log.rstrip()}\n")
    for remark in rehearsal.remarks:
        print(f"warning: {remark}", file=sys.stderr)
    if rehearsal.failure:
        raise InputError(f"on {rehearsal.platform}, {rehearsal.failure}")
    print_table(
        ["Column", "Score"], [[key, f"{value:.4f}"] for key, value in rehearsal.scores.items()]
    )
    if failed := [key for key, value in rehearsal.scores.items() if value == FAILURE_SCORE]:
        raise InputError(f"{', '.join(failed)} got the failure score; the scoring log says why")
    print(f"\nThe submission would be scored on {rehearsal.platform}.")
    return 0


def _write_zip(path: Path, files: Files) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(zip_bytes(files))
    print(f"Wrote {path}: {len(files)} files, {path.stat().st_size / 1000:,.0f} kB")
