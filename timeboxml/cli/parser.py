"""The commands and their arguments."""

from __future__ import annotations

import argparse
from pathlib import Path
from typing import Any

from timeboxml import __version__
from timeboxml.cli import arguments
from timeboxml.cli.arguments import Parser, whole
from timeboxml.cli.challenge_parser import add_harness_commands, add_platform_commands
from timeboxml.cli.help import advanced_flags
from timeboxml.fitting.threshold_rule import RULES

_TABLE_HELP = "a CSV, TSV, Parquet, Excel or ARFF file, also as .gz or .zip"
_OUTPUT_HELP = "a .csv, .tsv, .csv.gz, .parquet or .xlsx file"


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(prog="timeboxml", description="AutoML that meets its deadline.")
    parser.add_argument("--version", action="version", version=f"timeboxml {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND", prog=parser.prog)

    def command(name: str, module: str, summary: str) -> Parser:
        added: Parser = commands.add_parser(
            name, description=summary, advanced=advanced_flags(name)
        )
        parser.summaries[name] = summary
        added.set_defaults(handler=(module, f"{name}_command"))
        return added

    _add_table_commands(command)
    add_harness_commands(command)
    add_platform_commands(command)
    return parser


def _add_forecast_commands(command: Any) -> None:
    forecast = command("forecast", "forecasting", "forecast the next periods of every series")
    forecast.path("model", help="a file that fit wrote")
    forecast.add_argument(
        "--periods", type=whole(1), required=True, metavar="N", help="the number of steps ahead"
    )
    forecast.path(
        "--future", metavar="TABLE", help="has the future values of columns such as a price"
    )
    forecast.output(default=Path("forecast.csv"), help=f"{_OUTPUT_HELP}; default: %(default)s")
    forecast.add_argument(
        "--interval",
        type=arguments.share,
        default=0.9,
        metavar="COVERAGE",
        help="the share of true values that the interval holds; default: %(default)s",
    )

    update = command("update", "forecasting", "give a model new observations, with no training")
    update.path("model", help="a file that fit wrote")
    update.path("table", help="has the model's columns and its target")
    update.output(metavar="MODEL", help="default: replace MODEL")
    update.add_argument("--target", metavar="COL", help="default: the one that was fitted")
    for parser in (forecast, update):
        arguments.add_pickle_policy(parser)
        arguments.add_dialect(parser)


def _add_table_commands(command: Any) -> None:
    fit = command("fit", "fitting", "fit a model to a table within a time budget")
    fit.path("table", help=_TABLE_HELP)
    fit.output(
        metavar="MODEL",
        default=Path("model.timebox"),
        help="default: %(default)s",
    )
    arguments.add_fit(fit)

    arguments.add_refit(
        command("refit", "fitting", "train the same models on new rows, with no search")
    )

    predict = command("predict", "prediction", "predict a table's rows with a saved model")
    predict.path("model", help="a file that fit wrote")
    arguments.add_pickle_policy(predict)
    predict.path("table", help="has the columns that the model was fitted on")
    predict.output(
        default=Path("predictions.csv"),
        help=f"{_OUTPUT_HELP}; default: %(default)s",
    )
    predict.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="COL",
        help="copy this column, or none; may be repeated; default: the ids, series and times",
    )
    arguments.add_threshold(predict)
    predict.add_argument(
        "--interval",
        type=arguments.share,
        metavar="COVERAGE",
        help="add the ends of an interval that holds this share of true values, such as 0.9",
    )
    predict.add_argument(
        "--explain",
        type=whole(1),
        metavar="K",
        help="add the K columns and words that moved each prediction most, with their values",
    )
    predict.add_argument(
        "--quantiles",
        type=lambda text: list(map(arguments.share, text.split(","))),
        metavar="Q,...",
        help="add these quantiles of the target, such as 0.1,0.5,0.9",
    )
    predict.path("--like", metavar="SAMPLE", help="write this sample submission's ids and columns")
    predict.add_argument(
        "--answer",
        choices=["labels", "probabilities"],
        help="what the one column of --like holds; default: as its values show",
    )
    arguments.add_tables(predict)
    arguments.add_dialect(predict)

    threshold = command("threshold", "threshold", "show, choose or store a classifier's threshold")
    threshold.path("model", help="a file that fit wrote")
    threshold.add_argument(
        "rule",
        nargs="?",
        type=arguments.threshold_rule,
        metavar="RULE",
        help=f"{RULES}; without one, show what each threshold finds",
    )
    threshold.output(metavar="MODEL", help="default: replace MODEL")
    arguments.add_pickle_policy(threshold)

    _add_forecast_commands(command)

    features = command("features", "features", "write rows with their related tables' features")
    features.path("model", help="a file that fit wrote with --tables")
    arguments.add_pickle_policy(features)
    features.path("table", help="has the main table's keys and cut-offs")
    features.output(default=Path("features.csv"), help="default: %(default)s")
    features.set_defaults(threshold=None)
    arguments.add_tables(features)
    arguments.add_dialect(features)

    export = command("export", "export", "write a saved model as ONNX, to score without Python")
    export.path("model", help="a file that fit wrote")
    arguments.add_pickle_policy(export)
    export.output(default=Path("model.onnx"), help="default: %(default)s")
    export.path(
        "--levels-from",
        metavar="TABLE",
        help="also know this table's spellings and rare levels, which the file then shows",
    )
    arguments.add_threshold(export)
    export.add_argument("--sheet", metavar="NAME", help="of that table, if it is a workbook")
    export.add_argument("--encoding", default="utf-8-sig", metavar="NAME", help="of that table")

    evaluate = command("evaluate", "evaluate", "score a saved model, and check a table for drift")
    evaluate.path("model", help="a file that fit wrote")
    arguments.add_pickle_policy(evaluate)
    evaluate.path("table", help="has the model's columns and, for scores, its target")
    evaluate.output(help="also write a .html page or a .json file")
    evaluate.add_argument("--json", action="store_true", help="print JSON instead of text")
    for flag in ("--target", "--weight"):
        evaluate.add_argument(flag, metavar="COL", help="default: the one that was fitted")
    evaluate.path("--against", metavar="MODEL", help="a second model: say which one is better")
    evaluate.add_argument(
        "--fail-on-drift", action="store_true", help="exit with 3 if columns or predictions drifted"
    )
    arguments.add_threshold(evaluate)
    arguments.add_tables(evaluate)
    arguments.add_dialect(evaluate)

    info = command("info", "info", "show a model's date, versions, options, data and members")
    info.path("model", help="a file that fit wrote")
    info.add_argument("--json", action="store_true", help="print JSON instead of text")
    arguments.add_pickle_policy(info)

    report = command("report", "results", "write an HTML report of a fit, a run or a tournament")
    report.path("source", help="a saved model, or the output folder of a run or a tournament")
    report.output(help="default: beside the source")
    arguments.add_pickle_policy(report)
    report.path("--future", metavar="TABLE", help="as for forecast, to plot one that needs it")
    arguments.add_dialect(report)

    convert = command("convert", "conversion", "turn a table into an AutoML-format data set")
    convert.path("table", help=_TABLE_HELP)
    convert.add_argument("--name", help="default: the file's")
    arguments.add_roles(convert)
    arguments.add_dataset_output(convert)

    fetch = command("fetch", "conversion", "download OpenML data sets into the AutoML format")
    fetch.add_argument("names", nargs="+", metavar="NAME", help="a name, such as ada, or a number")
    arguments.add_dataset_output(fetch)
