"""The supervised process: it loads one data set and calls the submission's model on it."""

from __future__ import annotations

import importlib
import inspect
import os
import sys
import traceback
from pathlib import Path
from typing import Any, Callable

from timeboxml.challenge.predictions import training_labels, write_prediction
from timeboxml.data.automl import Outline, Source, load_dataset, read_outline
from timeboxml.data.info import Info
from timeboxml.errors import InputError, one_line
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.journal import Journal

#: Formatting and writing one predicted value, with room for a busy machine.
WRITE_SECONDS_PER_VALUE = 1e-6
EXIT_SECONDS = 0.1


def run_model(
    folder: str, name: str, output: str, submission: str | None, deadline: float, extras: Info
) -> None:
    journal, code = Journal(extras["event_log"]), 0
    try:
        outline = read_outline(Source(Path(folder), name))
        _fit_and_predict(outline, Path(output), submission, Deadline(deadline), extras, journal)
    except BaseException as error:  # A submission may raise anything, SystemExit included.
        code = 1
        # The submission's copy of the package has an InputError class of its own.
        mendable = type(error).__name__ == "InputError"
        journal.note(error=str(error) if mendable else one_line(error))
        if not mendable:
            traceback.print_exc()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)  # A submission's leftover threads must not hold up the next data set.


def _fit_and_predict(
    outline: Outline,
    output: Path,
    submission: str | None,
    deadline: Deadline,
    extras: Info,
    journal: Journal,
) -> None:
    with journal.phase("read"):
        dataset = load_dataset(outline)
    with journal.phase("import"):
        model_class = _model_class(submission)
    labels = training_labels(outline)
    values = sum(outline.rows.values()) * labels[0].size
    seconds = deadline.earlier(EXIT_SECONDS + WRITE_SECONDS_PER_VALUE * values).remaining

    def publish(predict: Callable[[Any], Any]) -> None:
        for split in sorted(dataset.unlabelled):  # The test split first: it is the one that counts.
            with journal.phase("predict"):
                answer = predict(dataset.unlabelled[split])
            with journal.phase("write"):
                write_prediction(outline, output, split, answer)

    info = {**dataset.info, **extras, "time_budget": seconds}
    if info.pop("anytime", False):
        info["publish"] = publish
    with journal.phase("fit"):
        model = _construct(model_class, info)
        model.fit(dataset.train, labels)
    publish(model.predict)
    journal.note(finished=True)


def _model_class(submission: str | None) -> Any:
    if submission is None:
        return importlib.import_module("timeboxml").Entry
    if (Path(submission) / "timeboxml").is_dir():
        # The submission must get the copy that it brought. What is imported here stays ours.
        for name in [name for name in sys.modules if name.partition(".")[0] == "timeboxml"]:
            del sys.modules[name]
    sys.path.insert(0, submission)
    os.chdir(submission)
    module = importlib.import_module("model")
    for name in ("Model", "model"):
        if callable(found := getattr(module, name, None)):
            return found
    raise InputError("model.py defines neither Model nor model; add a class with fit and predict")


def _construct(model_class: Any, info: Info) -> Any:
    """Pass the info if the first parameter is required or is named for it."""
    first = next(iter(inspect.signature(model_class).parameters.values()), None)
    positional = first and first.kind in (first.POSITIONAL_ONLY, first.POSITIONAL_OR_KEYWORD)
    if first and positional and (first.default is first.empty or "info" in first.name.lower()):
        return model_class(info)
    return model_class()
