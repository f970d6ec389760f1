"""The commands and their arguments."""

from __future__ import annotations

import argparse
from datetime import date
from pathlib import Path
from typing import Any, NoReturn

from timeboxml import __version__
from timeboxml.cli import arguments
from timeboxml.cli.arguments import add_ingestion, positive, whole
from timeboxml.options import DEFAULT_TIES, OUTPUTS, TIES

USAGE_EXIT = 2
_TABLE_HELP = "a CSV, TSV, Parquet, Excel or ARFF file, also as .gz or .zip"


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
        added: _Parser = commands.add_parser(name, help=summary, description=summary)
        added.set_defaults(handler=(module, f"{name}_command"))
        return added

    _add_table_commands(command)
    _add_harness_commands(command)
    _add_platform_commands(command)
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
    _add_ties(rank)

    tournament = command("tournament", "results", "play entrants over data sets and seeds")
    tournament.path("input", help="as for run")
    tournament.add_argument(
        "entrants", nargs="+", metavar="ENTRANT", help="a strategy, folder or zip"
    )
    tournament.path("-o", "--output", default=Path("tournament"), help="default: %(default)s")
    tournament.path("--reference", help="the folder of .solution files, if it is elsewhere")
    tournament.add_argument(
        "--seeds", type=whole(1, 1000), default=1, metavar="N", help="default: 1"
    )
    tournament.add_argument(
        "--only", action="append", default=[], metavar="NAME", help="one data set"
    )
    tournament.add_argument("--scheduler", metavar="ADDRESS", help="play on this Dask cluster")
    _add_ties(tournament)
    arguments.add_limits(tournament, "for each match; default: the data set's own time_budget")


def _add_ties(parser: _Parser) -> None:
    parser.add_argument(
        "--ties",
        choices=TIES,
        default=DEFAULT_TIES,
        help="rank .9, .9, .5 as 1.5, 1.5, 3 (codabench, the default) or as 1, 1, 2 (codalab)",
    )


def _add_table_commands(command: Any) -> None:
    fit = command("fit", "fitting", "fit a model to a table within a time budget")
    fit.path("table", help=_TABLE_HELP)
    fit.path(
        "-o",
        "--output",
        metavar="MODEL",
        default=Path("model.timebox"),
        help="default: %(default)s",
    )
    arguments.add_learning(fit)
    arguments.add_roles(fit)
    fit.add_argument(
        "--group", metavar="COL", help="rows that share it, such as a patient's, validate together"
    )
    arguments.add_shipping(fit)
    arguments.add_limits(fit, "for the whole command; default: 60", memory_gb=None)
    fit.add_argument("--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster")
    arguments.add_search(fit)

    predict = command("predict", "prediction", "predict a table's rows with a saved model")
    predict.path("model", help="a file that fit wrote")
    arguments.add_no_pickle(predict)
    predict.path("table", help="has the columns that the model was fitted on")
    predict.path(
        "-o",
        "--output",
        default=Path("predictions.csv"),
        help="a .csv, .tsv, .csv.gz, .parquet or .xlsx file; default: %(default)s",
    )
    predict.add_argument(
        "--keep", action="append", default=[], metavar="COL", help="copy this column"
    )
    arguments.add_threshold(predict)
    predict.add_argument(
        "--interval",
        type=arguments.share(closed=False),
        metavar="COVERAGE",
        help="add the ends of an interval that holds this share of true values, such as 0.9",
    )
    predict.add_argument(
        "--explain", type=whole(1), metavar="K", help="add each row's K weightiest columns"
    )
    arguments.add_dialect(predict)

    evaluate = command("evaluate", "evaluate", "score a saved model on a table that has answers")
    evaluate.path("model", help="a file that fit wrote")
    arguments.add_no_pickle(evaluate)
    evaluate.path("table", help="has the model's columns and its target")
    evaluate.path("-o", "--output", help="also write a .html page or a .json file")
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of text")
    evaluate.add_argument("--target", metavar="COL", help="default: the one that was fitted")
    arguments.add_threshold(evaluate)
    arguments.add_dialect(evaluate)

    report = command("report", "results", "write an HTML report of a fit, a run or a tournament")
    report.path("source", help="a saved model, or the output folder of a run or a tournament")
    report.path("-o", "--output", help="default: beside the source")
    arguments.add_no_pickle(report)

    convert = command("convert", "conversion", "turn a table into an AutoML-format data set")
    convert.path("table", help=_TABLE_HELP)
    convert.add_argument("--name", help="default: the file's")
    arguments.add_roles(convert)
    arguments.add_dataset_output(convert)

    fetch = command("fetch", "conversion", "download OpenML data sets into the AutoML format")
    fetch.add_argument("names", nargs="+", metavar="NAME", help="a name, such as ada, or a number")
    arguments.add_dataset_output(fetch)


def _add_platform_commands(command: Any) -> None:
    init = command("init", "packaging", "start a competitor's folder")
    init.path("folder", nargs="?", default=Path(), help="default: here")

    submit = command("submit", "packaging", "zip a submission")
    submit.path(
        "folder", nargs="?", help="holds model.py, or the predictions; default: here, or results"
    )
    submit.path("-o", "--output", help="default: dist/submission.zip")
    submit.add_argument(
        "--kind", choices=["model", "2018", "results"], default="model", help="default: model"
    )
    submit.add_argument(
        "--total-budget", type=positive, metavar="SECONDS", help="the platform's limit, for 2018"
    )
    submit.add_argument(
        "--answer", type=str.lower, choices=OUTPUTS, help="sets OUTPUT in the zip's model.py"
    )

    bundle = command("bundle", "packaging", "build a competition for Codalab and for Codabench")
    bundle.path("input", help="as for run")
    bundle.path("-o", "--output", default=Path("dist"), help="default: %(default)s")
    bundle.path("--reference", help="the folder of .solution files, if it is elsewhere")
    bundle.add_argument("--title", default="AutoML challenge")
    bundle.add_argument(
        "--time-limit",
        type=whole(1),
        default=600,
        metavar="SECONDS",
        help="for all data sets; default: 600",
    )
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


def _add_destination(parser: _Parser, platform_help: str) -> None:
    add = parser.add_argument
    add("--platform", choices=["codalab", "codabench", "codabench-old"], help=platform_help)
    add("--phase", metavar="NAME", help="a phase's name or number; default: the first")


def _add_competition_rules(parser: _Parser) -> None:
    add = parser.add_argument_group("phases, with days as YYYY-MM-DD in UTC").add_argument
    add("--start", type=_day, metavar="DAY", help="the first day; default: open at once")
    add("--final", type=_day, metavar="DAY", help="end development, and start a final phase")
    add("--end", type=_day, metavar="DAY", help="the last day; default: none")
    add = parser.add_argument_group("rules").add_argument
    add("--approval", choices=["auto", "manual"], default="auto", help="of entrants; default: auto")
    add("--max-submissions", type=whole(1), metavar="N", help="for each entrant; default: 100")
    add("--max-per-day", type=whole(1), metavar="N", help="default: 5")
    add("--final-submissions", type=whole(1), metavar="N", help="in the final phase; default: 1")
    add(
        "--no-avg-rank",
        dest="avg_rank",
        action="store_false",
        help="order Codabench's board by mean score, for its releases before mid-2026",
    )


def _day(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a day such as 2030-01-31") from None
