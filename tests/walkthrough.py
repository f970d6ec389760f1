"""Runs a walk-through of the manual, and compares its output with what the page shows.

A `text` block shows output of the `sh` or `python` block before it. Each of its lines must be
printed, in that order. Figures may differ, since they depend on the libraries' versions, and `...`
stands for the rest of a line or for lines that are left out.

`python tests/walkthrough.py docs/1-table.md` writes today's figures into the page.
"""

import io
import os
import re
import runpy
import shlex
import subprocess
import sys
import tempfile
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

from support import ROOT, command

_STEP = re.compile(r"```(sh|python)\n((?:(?!```).)*)```(?:\s*```text\n((?:(?!```).)*)```)?", re.S)
_FIGURE = re.compile(r"-?\d+(,\d{3})*(\.\d+)?")


def walk(page, folder, before_command=lambda line: None):
    """Run the page's blocks in the folder. Return its Python names, and the renewed page."""
    names, differences = {}, []

    def run(step):
        language, source, shown = step.groups()
        printed = io.StringIO()
        with redirect_stdout(printed), redirect_stderr(printed):
            if language == "python":
                exec(source, names)  # noqa: S102
            for line in source.splitlines() if language == "sh" else ():
                before_command(line)
                _run_command(line, printed)
        if shown is None:
            return step[0]
        renewed, missing = _find_lines(shown, printed.getvalue())
        if missing:
            differences.append(f"{source}does not print {missing}, but:\n{printed.getvalue()}")
        return step.string[step.start() : step.start(3)] + renewed + "```"

    start = os.getcwd()
    os.chdir(folder)
    try:
        renewed = _STEP.sub(run, (ROOT / page).read_text("utf-8"))
    finally:
        os.chdir(start)
    assert not differences, f"{page}:\n" + "\n".join(differences)
    return names, renewed


def _run_command(line, printed):
    """Run a line of a shell block. A command gets a new process, in which nothing is imported."""
    program, *arguments = shlex.split(line, comments=True)
    if program == "cd":
        os.chdir(*arguments)
    elif program == "python":
        with patch("sys.argv", arguments):
            runpy.run_path(str(ROOT / arguments[0]), run_name="__main__")
    else:
        assert program == "timeboxml", line
        wanted = re.search(r"# exits with (\d+)", line)
        done = subprocess.run(
            command(*arguments),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            env={**os.environ, "PYTHONUNBUFFERED": "1"},
        )
        printed.write(done.stdout)
        assert done.returncode == (int(wanted[1]) if wanted else 0), f"{line}\n{done.stdout}"


def _find_lines(shown, printed):
    """Return the shown lines as they were printed now, and those that were not printed."""
    lines, renewed, missing = printed.replace("\\", "/").splitlines(), [], []
    for line in shown.splitlines():
        wanted, is_cut = _without_figures(line.removesuffix("...")), line.endswith("...")
        for position, candidate in enumerate(lines if wanted else ()):
            words = _without_figures(candidate)
            if wanted == (words[: len(wanted)] if is_cut else words):
                start = re.match(rf"(\s*\S+){{{len(wanted)}}}", candidate)[0]
                line, lines = f"{start} ..." if is_cut else start, lines[position + 1 :]
                break
        else:
            missing += [line] if wanted else []
        renewed.append(f"{line}\n")
    return "".join(renewed), missing


def _without_figures(line):
    return _FIGURE.sub("0", line).split()


if __name__ == "__main__":
    for path in [Path(argument).resolve() for argument in sys.argv[1:]]:
        with tempfile.TemporaryDirectory() as scratch:
            path.write_bytes(walk(path, scratch)[1].encode())
