"""The commands that run, judge and package a competition, and their arguments."""

from __future__ import annotations

import argparse
from datetime import date
from pathlib import Path
from typing import Any

from timeboxml.cli import arguments
from timeboxml.cli.arguments import (
    ExtendExpanded,
    Parser,
    add_ingestion,
    file_path,
    positive,
    whole,
)
from timeboxml.options import DEFAULT_TIES, OUTPUTS, TEMPLATES, TIES


def add_harness_commands(command: Any) -> None:
    run = command("run", "harness", "run a submission on data sets, score it and print a table")
    run.path("input", help="a folder with input/ and reference/, or with the data sets themselves")
    run.path("output", nargs="?", default=Path("results"), help="default: %(default)s")
    run.path("--reference", help="the folder of .solution files, if it is elsewhere")
    add_ingestion(run)

    ingest = command("ingest", "harness", "run a submission on data sets, within their limits")
    ingest.path("input", help="a folder of data sets in the AutoML format")
    ingest.path("output", help="receives predictions and run records")
    ingest.path(
        "--reference", help="for the AutoML3 format: the labels of the batches, if elsewhere"
    )
    add_ingestion(ingest)

    score = command("score", "harness", "score predictions against reference data")
    score.path("input", help="a folder with ref/ and res/; with --reference, the predictions")
    score.path("output", nargs="?", help="receives the score files; default: INPUT")
    score.path("--reference", help="the folder of .solution files")

    rank = command("rank", "harness", "order entrants by their mean rank over data sets")
    rank.add_argument(
        "entrants",
        nargs="+",
        action=ExtendExpanded,
        metavar="SCORES",
        help="each entrant's folder of scores",
    )
    _add_ties(rank)

    tournament = command(
        "tournament", "results", "run every entrant on every data set, and rank them"
    )
    _add_data_and_output(tournament, "tournament")
    add = tournament.add_argument
    add(
        "entrants",
        nargs="+",
        action=ExtendExpanded,
        metavar="ENTRANT",
        help="a strategy, folder or zip; NAME=PATH@PYTHON also gives a name and an interpreter",
    )
    add("--seeds", type=whole(1, 1000), default=1, metavar="N", help="default: 1")
    add("--only", action="append", default=[], metavar="NAME", help="one data set")
    add("--scheduler", metavar="ADDRESS", help="play on this Dask cluster")
    add("--disk-gb", type=positive, metavar="G", help="a match's disk space; default: --memory-gb")
    add(
        "--engine",
        choices=["docker", "podman"],
        help="isolate entrants in containers; default: only where bubblewrap does not run",
    )
    add(
        "--image",
        metavar="NAME",
        help="run entrants in this Docker image; default: codalab/codalab-legacy:py312",
    )
    _add_isolation(
        tournament, "let entrants use your files and the network; the leaderboard notes it"
    )
    _add_anytime(tournament)
    _add_ties(tournament)
    arguments.add_limits(tournament, "for each match; default: the data set's own time_budget")


def _add_data_and_output(parser: Parser, output: str) -> None:
    parser.path("input", help="as for run")
    parser.path("-o", "--output", default=Path(output), help="default: %(default)s")
    parser.path("--reference", help="the folder of .solution files, if it is elsewhere")


def _add_isolation(parser: Parser, text: str) -> None:
    parser.add_argument("--no-isolation", dest="isolation", action="store_false", help=text)


def _add_anytime(parser: Parser) -> None:
    parser.add_argument(
        "--anytime", action="store_true", help="rank by the area under the learning curve"
    )


def _add_ties(parser: Parser) -> None:
    parser.add_argument(
        "--ties",
        choices=TIES,
        default=DEFAULT_TIES,
        help="rank .9, .9, .5 as 1.5, 1.5, 3 (codabench, the default) or as 1, 1, 2 (codalab)",
    )


def add_platform_commands(command: Any) -> None:
    init = command("init", "packaging", "start a competitor's folder")
    init.path("folder", nargs="?", default=Path(), help="default: here")
    init.add_argument(
        "--template", choices=TEMPLATES, default=TEMPLATES[0], help="default: %(default)s"
    )

    submit = command("submit", "packaging", "zip a submission")
    submit.path(
        "folder", nargs="?", help="holds model.py, or the predictions; default: here, or results"
    )
    submit.output(help="default: dist/submission.zip")
    add = submit.add_argument
    add("--kind", choices=["model", "2018", "results"], default="model", help="default: model")
    add("--total-budget", type=positive, metavar="SECONDS", help="the platform's limit, for 2018")
    add("--answer", type=str.lower, choices=OUTPUTS, help="sets OUTPUT in the zip's model.py")
    submit.path(
        "--include", action="append", default=[], help="also pack this file or folder; repeatable"
    )

    bundle = command("bundle", "packaging", "build a competition for Codalab and for Codabench")
    _add_data_and_output(bundle, "dist")
    bundle.add_argument("--title", default="AutoML challenge")
    bundle.add_argument(
        "--time-limit",
        type=whole(1),
        default=600,
        metavar="SECONDS",
        help="for all data sets; default: 600",
    )
    _add_anytime(bundle)
    _add_presentation(bundle)
    _add_competition_rules(bundle)

    check = command("check", "packaging", "find what would fail on upload")
    check.path("zip", help="a submission or a bundle")
    check.path("--bundle", help="judge a submission by this competition's image and programs")
    _add_destination(check, "default: the bundle's own, or else codabench")

    rehearse = command(
        "rehearse", "packaging", "run a bundle and a submission by a platform's rules"
    )
    rehearse.path("bundle", help="a competition's zip")
    rehearse.path("submission", help="a submission's zip")
    _add_destination(rehearse, "default: the bundle's own")
    rehearse.add_argument(
        "--engine",
        choices=["docker", "podman", "none"],
        help="runs the bundle's image; default: the first that works",
    )
    rehearse.add_argument(
        "--python", metavar="PATH", help="run without a container, with this Python for the image's"
    )
    _add_isolation(rehearse, "without a container, let the programs use your files and the network")


def _add_destination(parser: Parser, platform_help: str) -> None:
    add = parser.add_argument
    add("--platform", choices=["codalab", "codabench", "codabench-old"], help=platform_help)
    add("--phase", metavar="NAME", help="a phase's name or number; default: the first")


def _add_presentation(parser: Parser) -> None:
    add = parser.add_argument_group("what entrants get").add_argument
    add("--image", metavar="NAME", help="the Docker image; default: codalab/codalab-legacy:py312")
    add("--description", metavar="TEXT_OR_FILE", help="for the first page, as plain text")
    add("--terms", metavar="TEXT_OR_FILE", help="as plain text")
    add("--baseline", metavar="NAME_OR_PATH", help="a template or a submission; default: sklearn")
    add("--logo", type=file_path, metavar="FILE", help="a picture")


def _add_competition_rules(parser: Parser) -> None:
    add = parser.add_argument_group("phases, with days as YYYY-MM-DD in UTC").add_argument
    add("--start", type=_day, metavar="DAY", help="the first day; default: open at once")
    add("--final", type=_day, metavar="DAY", help="end development, and start a final phase")
    add("--end", type=_day, metavar="DAY", help="the last day; default: none")
    add = parser.add_argument_group("rules").add_argument
    add("--approval", choices=["auto", "manual"], default="auto", help="of entrants; default: auto")
    add("--max-submissions", type=whole(1), metavar="N", help="for each entrant; default: 100")
    add("--max-per-day", type=whole(1), metavar="N", help="default: 5")
    add("--final-submissions", type=whole(1), metavar="N", help="beside any carried; default: 1")
    add(
        "--no-avg-rank",
        dest="avg_rank",
        action="store_false",
        help="for Codabench before mid-2026: order by mean score, and carry nothing to the final",
    )


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day such as 2030-01-31") from None
