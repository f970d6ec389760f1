"""The layout of --help: commands in groups, and only the flags that most users need."""

from __future__ import annotations

import argparse
from collections.abc import Collection, Mapping

#: Every command, by what a user wants to do.
COMMAND_GROUPS = {
    "Learn from a table": ("fit", "predict", "evaluate", "report"),
    "Forecast": ("forecast", "update"),
    "Put a model to work": ("info", "threshold", "refit", "export", "features"),
    "Enter a competition": ("init", "run", "submit", "check"),
    "Organise or teach": ("convert", "fetch", "bundle", "rehearse", "tournament", "rank"),
    "Run one step of a competition": ("ingest", "score"),
}
#: No command shows these flags in --help.
_RARE = (
    "--allow-pickle --no-pickle --text-model --sheet --encoding --decimal --dates --scheduler "
    "--memory-gb --grammar --component --plain-evolution --fitness --disk-gb --ties --no-avg-rank"
)
#: By command: further flags that only --help-all shows.
_ADVANCED = {
    "fit": "--type --categorical --cv --validation --relation --table-time --strategy --series "
    "--past-only --monotone --max-trials --model --checkpoint --max-model-mb --max-predict-ms "
    "--keep-rows",
    "refit": "--target --cv --validation --group --weight --force",
    "bundle": "--image --terms --logo --approval --max-submissions --max-per-day "
    "--final-submissions",
    "tournament": "--engine --image --max-trials",
}


def advanced_flags(command: str) -> set[str]:
    return {*_RARE.split(), *_ADVANCED.get(command, "").split()}


def command_list(description: str, summaries: Mapping[str, str]) -> str:
    """Return the help of the program itself, given each command's summary."""
    lines, width = ["usage: timeboxml COMMAND ...", "", description], max(map(len, summaries)) + 2
    for title, names in COMMAND_GROUPS.items():
        lines += ["", f"{title}:", *(f"  {name:{width}}{summaries[name]}" for name in names)]
    lines += ["", "To begin: timeboxml fit table.csv --target COLUMN"]
    lines += ["timeboxml COMMAND --help lists a command's flags, and --version shows the release."]
    return "\n".join(lines) + "\n"


def command_help(parser: argparse.ArgumentParser, hidden: Collection[str]) -> str:
    """Return a command's help without the `hidden` flags, and say where to find those."""
    # argparse has no public way to list a parser's arguments.
    shown = [one for one in parser._actions if not set(one.option_strings) & set(hidden)]
    formatter = parser.formatter_class(prog=f"{parser.prog} [flags]")
    formatter.add_usage(None, [one for one in shown if one.required or not one.option_strings], [])
    formatter.add_text(parser.description)
    for group in parser._action_groups:
        formatter.start_section(group.title)
        formatter.add_arguments([one for one in group._group_actions if one in shown])
        formatter.end_section()
    if count := len(parser._actions) - len(shown):
        formatter.add_text(f"--help-all shows {count} more, for special cases.")
    return formatter.format_help()
