"""Argument types and the groups of options that several commands share."""

from __future__ import annotations

import argparse
import glob
import os
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, NoReturn

from timeboxml.cli.help import command_help, command_list
from timeboxml.fitting.option import POSITIVE, SEEDS, THRESHOLD, Values
from timeboxml.fitting.spec import OPTIONS, FitSpec, flag_of
from timeboxml.fitting.threshold_rule import RULES
from timeboxml.options import CHALLENGE_CORES, CHALLENGE_MEMORY_GB

USAGE_EXIT = 2


class _StoreOnce(argparse.Action):
    """Refuses a second value, where argparse would silently drop the first."""

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        first = vars(namespace).setdefault("first_values", {}).setdefault(self.dest, values)
        if first != values:
            parser.error(f"{option_string} takes one value, but got {first} and {values}; give one")
        setattr(namespace, self.dest, values)


class ExtendExpanded(argparse.Action):
    """Collects paths with their wildcards expanded, which the shells of Windows leave to us.

    They stay text, since a `Path` would lose a backslash of `NAME=\\\\server\\share`.
    """

    def __call__(
        self, parser: Any, namespace: Any, values: Any, option_string: str | None = None
    ) -> None:
        paths = [path for text in map(_with_home, values) for path in _matches(text)]
        setattr(namespace, self.dest, [*(getattr(namespace, self.dest) or ()), *paths])


def _matches(text: str) -> list[str]:
    """Return the paths that * and ? match, or else the text. Brackets are part of many names."""
    found = [] if os.path.lexists(text) else glob.glob(text.replace("[", "[[]"))
    return sorted(found) or [text]


def _with_home(text: str) -> str:
    return os.path.expanduser(text) if Path(text).parts[:1] == ("~",) else text


def file_path(text: str) -> Path:
    """The argument type of a path. It expands `~`, which the shells of Windows do not."""
    return Path(_with_home(text))


def output_file(text: str) -> Path:
    """The argument type of a file to write. A `Path` would drop the separator of `folder/`."""
    if text.endswith(("/", "\\")):
        raise argparse.ArgumentTypeError(f"{text} is a folder; add the name of the file to write")
    return file_path(text)


class _HelpAll(argparse.Action):
    def __call__(self, parser: Any, *_: Any, **__: Any) -> None:
        parser.advanced = ()
        parser.print_help()
        parser.exit()


class Parser(argparse.ArgumentParser):
    def __init__(self, advanced: Collection[str] = (), **options: Any) -> None:
        """`advanced` are the flags that only --help-all shows."""
        # An abbreviation that works today would break as soon as a similar flag is added.
        super().__init__(**options, allow_abbrev=False)
        self.register("action", None, _StoreOnce)
        self.advanced = advanced
        #: Each command's summary, if this is the parser of the program itself.
        self.summaries: dict[str, str] = {}
        self.add_argument(
            "--help-all",
            action=_HelpAll,
            nargs=0,
            default=argparse.SUPPRESS,
            help="show every flag",
        )

    def format_help(self) -> str:
        if self.summaries:
            return command_list(self.description or "", self.summaries)
        return command_help(self, self.advanced)

    def error(self, message: str) -> NoReturn:
        self.exit(USAGE_EXIT, f"error: {message}; see {self.prog} --help\n")

    def path(self, *names: str, help: str, **options: Any) -> None:
        options.setdefault("metavar", names[-1].lstrip("-").upper())
        self.add_argument(*names, type=file_path, help=help, **options)

    def output(self, help: str, metavar: str = "FILE", **options: Any) -> None:
        """Add the flag that names the file to write."""
        self.add_argument("-o", "--output", type=output_file, metavar=metavar, help=help, **options)


def _parser_of(values: Values, form: str = "") -> Callable[[str], Any]:
    """Return the argument type of a flag. `form` shows one value of a flag that may be repeated."""

    def parse(text: str) -> Any:
        with suppress(ValueError):
            value = values.parse(text)
            if values.collect or values.holds(value):
                return value
        wanted = f"of the form {form}" if values.collect else values.wanted
        raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")

    return parse


positive, threshold_rule = _parser_of(POSITIVE), _parser_of(THRESHOLD)


def share(text: str) -> float:
    """The argument type of a share, which lies strictly between 0 and 1."""
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, such as 0.9")


def whole(lowest: int, highest: int = SEEDS - 1) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if text.isdecimal() and lowest <= int(text) <= highest:
            return int(text)
        raise argparse.ArgumentTypeError(
            f"{text!r} is not a whole number from {lowest} to {highest}"
        )

    return parse


def add_options(parser: Any, *names: str, **settings: Any) -> None:
    """Add the flags of these options of `FitSpec`. A flag that is not given is None."""
    for name in names:
        declared, default = OPTIONS[name], getattr(FitSpec, name)
        flag, _, form = declared.flag.partition(" ")
        own: dict[str, Any] = {"action": "store_const", "const": True}
        if form:
            own = {"type": _parser_of(declared.values, form), "metavar": form}
        text = (
            declared.help if default is None or not form else f"{declared.help} Default: {default}."
        )
        if declared.values.collect:
            own["action"], text = "append", f"{text} May be repeated."
        parser.add_argument(flag, **{**own, "help": text.replace("%", "%%"), **settings})
    parser.set_defaults(spec_options=(*(parser.get_default("spec_options") or ()), *names))


def given_options(given: argparse.Namespace) -> dict[str, Any]:
    """Return the options of `FitSpec` that the flags set, by their names there."""
    options = {}
    for name in given.spec_options:
        value, collect = (
            getattr(given, flag_of(name)[2:].replace("-", "_")),
            OPTIONS[name].values.collect,
        )
        if value is not None:
            options[name] = collect(value) if collect else value
    for flag, kind in (("categorical", "category"), ("ignore", "ignore")):
        for column in getattr(given, flag, ()):
            options.setdefault("column_types", {})[column] = kind
    return options


def add_fit(parser: Parser) -> None:
    """Add every flag that `FitSpec` declares for a fit, so that a new option needs no line here."""
    add_roles(parser)
    add_validation(parser)
    add_options(add_tables(parser), "relations", "table_times")
    parser.add_argument(
        "--scheduler", metavar="ADDRESS", help="run the trials on this Dask cluster"
    )
    add_options(parser.add_argument_group("what to aim at"), "metric", "pos_label", "threshold")
    add_options(parser.add_argument_group("forecasting"), "horizon", "series", "past_only")
    elsewhere = {*parser.get_default("spec_options"), "force", "repeatable", "plain_evolution"}
    rest = [name for name, declared in OPTIONS.items() if declared.flag and name not in elsewhere]
    add_options(parser.add_argument_group("the search and its limits"), *rest)


def add_limits(parser: argparse.ArgumentParser, budget_help: str) -> None:
    """Add the limits under which the harness runs a submission."""
    group = parser.add_argument_group("limits")
    add_options(group, "time_budget", help=budget_help)
    add_options(
        group, "n_jobs", type=whole(1), default=CHALLENGE_CORES, help="default: %(default)s"
    )
    add_options(group, "memory_gb", default=CHALLENGE_MEMORY_GB, help="default: %(default)g")
    add_options(group, "max_trials")


def add_validation(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("validation")
    either = group.add_mutually_exclusive_group()
    add_options(either, "cv")
    either.add_argument(
        "--validation", type=file_path, metavar="FILE", help="validate on these held-out rows"
    )
    add_options(group, "group", "weight")


def add_refit(parser: Parser) -> None:
    parser.path("model", help="a file that fit wrote")
    parser.path("table", help="the rows to learn from, with the model's columns and target")
    parser.output(metavar="MODEL", help="default: MODEL's name with -refit")
    add_options(parser, "target", "time_budget", "n_jobs", "memory_gb", help="default: as at fit")
    add_threshold(parser)
    add_options(parser, "force", "repeatable")
    add_validation(parser)
    add_tables(parser)
    add_pickle_policy(parser)
    add_dialect(parser)


def add_tables(parser: argparse.ArgumentParser) -> Any:
    """Add the flag for related tables, and return its group."""
    group = parser.add_argument_group("related tables")
    group.add_argument(
        "--tables",
        nargs="+",
        action=ExtendExpanded,
        default=[],
        metavar="FILE_OR_DIR",
        help="their files, or a folder of them; each is named like its file, or by NAME=FILE",
    )
    return group


def add_threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=threshold_rule,
        metavar="RULE",
        help=f"predict the positive class over {RULES}; default: the model's own",
    )


def add_pickle_policy(parser: argparse.ArgumentParser) -> None:
    """Add the flags for the arguments `allow_pickle` and `text_model` of `load`."""
    parser.add_argument(
        "--text-model",
        metavar="NAME_OR_DIR",
        help="the model's sentence encoder, if it has moved or is to be downloaded",
    )
    group = parser.add_mutually_exclusive_group()
    for flag, value, text in (
        ("--allow-pickle", True, "load any class, which runs code: only for a file that you trust"),
        ("--no-pickle", False, "refuse every pickle, even of scikit-learn's classes"),
    ):
        group.add_argument(flag, dest="allow_pickle", action="store_const", const=value, help=text)


def add_ingestion(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--submission", type=file_path, metavar="DIR_OR_ZIP", help="default: timeboxml's own entry")
    add("--only", action="append", default=[], metavar="NAME", help="one data set; may be repeated")
    add("--total-budget", type=positive, metavar="SECONDS", help="for all data sets together")
    add("--fitness", choices=["f1_weighted"], help="optimise this instead of the set's own metric")
    add_limits(parser, "for each data set; default: its own time_budget")
    group = parser.add_argument_group("search")
    add_options(group, "strategy", help="default: the model's own")
    add_options(group, "random_state", default=0)
    add_options(group, "grammar", type=file_path)
    add_options(group, "components", default=[])
    add_options(group, "plain_evolution", default=False)


def add_dialect(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("if the file is ambiguous").add_argument
    add("--sheet", metavar="NAME", help="of a workbook; default: the one that has the columns")
    add("--encoding", default="utf-8-sig", metavar="NAME", help="default: UTF-8")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--dates", choices=["dmy", "mdy"], help="how to read 01/02/2024")


def add_roles(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("the columns")
    add_options(group, "target", required=True)
    add_options(group, "task", "time_order", "column_types")
    for flag, text in (
        ("--ignore", "Leave this column out. May be repeated."),
        ("--categorical", "Read this column as a category. May be repeated."),
    ):
        group.add_argument(flag, action="append", default=[], metavar="COL", help=text)
    add_dialect(parser)


def add_dataset_output(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "-o",
        "--output",
        type=file_path,
        default=Path("data"),
        metavar="DIR",
        help="default: %(default)s",
    )
    add("--budget", type=positive, metavar="SECONDS", help="the data set's time_budget")
    add("--metric", help="a challenge metric; default: auc_metric or r2_metric")
    add("--test-share", type=positive, default=1 / 3, metavar="SHARE", help="default: a third")
    add("--seed", type=whole(0), default=0, metavar="N", help="for the split; default: %(default)s")
