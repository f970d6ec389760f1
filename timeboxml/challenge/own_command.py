"""Submissions that bring their own command, as in the 2015 and 2018 challenges."""

from __future__ import annotations

import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Callable

import numpy as np

from timeboxml.challenge.predictions import (
    holds_both_probabilities,
    prediction_path,
    written_predictions,
)
from timeboxml.challenge.submission import Submission
from timeboxml.data.atomic import replacing
from timeboxml.data.automl import PUBLIC_SUFFIXES, Outline
from timeboxml.data.dense import read_dense
from timeboxml.data.info import format_info
from timeboxml.data.task import Task
from timeboxml.errors import InputError
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.limits import Limits
from timeboxml.runtime.scratch import scratch_folder
from timeboxml.runtime.supervisor import Ending, supervise

#: Checking and copying one predicted value.
_COLLECT_SECONDS_PER_VALUE = 5e-7
#: The command's own clock starts only once its interpreter has.
_START_SECONDS = 0.5


def run_own_commands(
    submission: Submission,
    outline: Outline,
    output: Path,
    deadline: Deadline,
    limits: Limits,
    on_tick: Callable[[int], None],
) -> tuple[Ending, list[str]]:
    """Show the commands one data set, without its answers. Also returns the splits they wrote."""
    values = sum(outline.rows.values()) * outline.solution.shape[1]
    deadline = deadline.earlier(_COLLECT_SECONDS_PER_VALUE * values)
    with scratch_folder() as stage:
        _stage_input(outline, stage / "input", deadline.remaining - _START_SECONDS)
        (stage / "output").mkdir()
        for text in submission.commands:
            scratch = Path(tempfile.mkdtemp(dir=stage))
            paths = {
                "$program": submission.folder,
                "$input": stage / "input",
                "$output": stage / "output",
                "$tmp": scratch,
            }
            command = [_expand(word, paths) for word in text.split()]
            ending = supervise(command, deadline, limits, scratch, on_tick)
            if ending.status is not Status.OK:
                break
        written, fault = _collect(outline, stage / "output", output)
    if fault and ending.status is Status.OK:
        ending = replace(ending, status=Status.ERROR, detail=fault)
    return ending, written


def _expand(word: str, paths: dict[str, Path | None]) -> str:
    if word in ("python", "python3"):
        return sys.executable
    for variable, path in paths.items():
        word = word.replace(variable, str(path))
    return word


def _stage_input(outline: Outline, folder: Path, seconds: float) -> None:
    source = outline.source
    own = folder / source.name
    own.mkdir(parents=True)
    for path in map(source.file, PUBLIC_SUFFIXES):
        if path.exists():
            (own / path.name).symlink_to(path.resolve())
    # The kits read only whole numbers as numbers.
    info = {**outline.info, "time_budget": max(1, int(seconds))}
    (own / source.file("public.info").name).write_text(format_info(info), encoding="utf-8")


def _collect(outline: Outline, written_to: Path, output: Path) -> tuple[list[str], str]:
    """Take each split's last sound file: a killed command may leave its very last unfinished."""
    name, written, fault = outline.source.name, [], ""
    for split, rows in outline.rows.items():
        shape = (rows, outline.solution.shape[1])
        problem = f"the command wrote no {name}_{split}.predict; write it into $output"
        for path in reversed(written_predictions(written_to, f"{name}_{split}", suffix=".*")):
            problem = _fault_in(path, shape, outline.task)
            if not problem:
                with replacing(prediction_path(output, name, split)) as file:
                    file.write(path.read_bytes())
                written.append(split)
                break
        fault = problem or fault
    return written, fault


def _fault_in(path: Path, shape: tuple[int, int], task: Task) -> str:
    try:
        values = read_dense(path)
    except InputError as error:
        return str(error).replace(str(path), path.name)
    if values.shape != shape and not holds_both_probabilities(task, values, shape):
        return f"{path.name} has the shape {values.shape}; write {shape}"
    return "" if np.isfinite(values).all() else f"{path.name} holds NaN or infinity; write numbers"
