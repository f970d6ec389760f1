"""The commands that make and check zips."""

from __future__ import annotations

from argparse import Namespace
from pathlib import Path

from timeboxml.challenge.archives import Files, zip_bytes
from timeboxml.challenge.submission import submission_files
from timeboxml.data.atomic import replacing


def submit_command(given: Namespace) -> int:
    _write_zip(given.output, submission_files(given.folder))
    return 0


def _write_zip(path: Path, files: Files) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        file.write(zip_bytes(files))
    print(f"Wrote {path}: {len(files)} files, {path.stat().st_size / 1000:,.0f} kB")
