"""The commands and their arguments."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any, NoReturn

from timeboxml import __version__
from timeboxml.cli.arguments import add_ingestion

USAGE_EXIT = 2


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today would break as soon as a similar flag is added.
        super().__init__(**options, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_EXIT, f"error: {message}; see {self.prog} --help\n")

    def path(self, *names: str, help: str, **options: Any) -> None:
        options.setdefault("metavar", names[-1].lstrip("-").upper())
        self.add_argument(*names, type=Path, help=help, **options)


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="timeboxml", description="AutoML that meets its deadline.")
    parser.add_argument("--version", action="version", version=f"timeboxml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, module: str, summary: str) -> _Parser:
        added: _Parser = commands.add_parser(name, help=summary, description=summary.capitalize())
        added.set_defaults(handler=(module, f"{name}_command"))
        return added

    _add_harness_commands(command)
    return parser


def _add_harness_commands(command: Any) -> None:
    run = command("run", "harness", "ingest data sets, score them and print a table")
    run.path("input", help="a folder with input/ and reference/, or with the data sets themselves")
    run.path("output", nargs="?", default=Path("results"), help="default: %(default)s")
    run.path("--reference", help="the folder of .solution files, if it is elsewhere")
    add_ingestion(run)

    ingest = command("ingest", "harness", "run a submission on data sets, within their limits")
    ingest.path("input", help="a folder of data sets in the AutoML format")
    ingest.path("output", help="receives predictions and run records")
    add_ingestion(ingest)

    score = command("score", "harness", "score predictions against reference data")
    score.path("input", help="a folder with ref/ and res/; with --reference, the predictions")
    score.path("output", nargs="?", help="receives the score files; default: INPUT")
    score.path("--reference", help="the folder of .solution files")

    rank = command("rank", "harness", "order entrants by their mean rank over data sets")
    rank.path("entrants", nargs="+", metavar="SCORES", help="each entrant's folder of scores")

    submit = command("submit", "packaging", "zip a submission")
    submit.path("folder", nargs="?", default=Path(), help="holds model.py; default: here")
    submit.path("-o", "--output", default=Path("dist/submission.zip"), help="default: %(default)s")
