"""--help is short, and hides nothing from --help-all."""

import re
import shlex
from pathlib import Path

import pytest
from facilities import WINDOWS

from timeboxml.cli.help import COMMAND_GROUPS, advanced_flags
from timeboxml.cli.messages import as_argument
from timeboxml.cli.parser import build_parser
from timeboxml.fitting.spec import OPTIONS, PARAMETERS, flag_of

COMMANDS = [name for names in COMMAND_GROUPS.values() for name in names]


def shown(capsys, *words):
    with pytest.raises(SystemExit, match="0"):
        build_parser().parse_args(words)
    return capsys.readouterr().out


def flags(text):
    return set(re.findall(r"^  (?:-\w(?: \S+)?, )?(--[\w-]+)", text, re.M))


def test_every_command_is_in_one_group(capsys):
    assert sorted(COMMANDS) == sorted(build_parser().summaries)
    assert re.findall(r"^  (\w+)", shown(capsys, "--help"), re.M) == COMMANDS


@pytest.mark.parametrize("command", COMMANDS)
def test_only_advanced_flags_are_folded_away(command, capsys):
    short, whole = shown(capsys, command, "--help"), shown(capsys, command, "--help-all")
    hidden = flags(whole) - flags(short)
    assert hidden == flags(whole) & advanced_flags(command)
    assert (f"--help-all shows {len(hidden)} more" in short) == bool(hidden)
    if command == "fit":
        assert flags(whole) >= {flag_of(name) for name in PARAMETERS if OPTIONS[name].flag}
        assert {"--target", "--budget"} <= flags(short) and len(flags(short)) <= 20


@pytest.mark.parametrize("folder", ["out/", "out\\"])
@pytest.mark.parametrize(
    "line", ["fit t --target y", "predict m t", "export m", "report m", "submit"]
)
def test_a_folder_is_not_taken_for_the_file_to_write(line, folder, capsys):
    with pytest.raises(SystemExit, match="2"):
        build_parser().parse_args([*line.split(), "-o", folder])
    assert f"{folder} is a folder; add the name" in capsys.readouterr().err
    assert build_parser().parse_args(["bundle", "data", "-o", "out/"]).output == Path("out")


def test_a_hint_quotes_its_path():
    assert as_argument(Path("-m")) == "./-m"
    if WINDOWS:
        assert [as_argument(Path(name)) for name in ("a\\m.x", "R&D m")] == ["a\\m.x", '"R&D m"']
    else:
        assert shlex.split(as_argument(Path("Ann's $1 model"))) == ["Ann's $1 model"]
