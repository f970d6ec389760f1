"""A trial store on disk, from which a later fit goes on. Each file is whole or absent."""

from __future__ import annotations

import hashlib
import pickle
import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from timeboxml.data.atomic import check_writable, replacing
from timeboxml.engine.evaluator import PRUNED_DETAIL
from timeboxml.engine.trials import MemoryStore, Trial, Value
from timeboxml.errors import CheckpointMismatch, InputError, error_at
from timeboxml.models.pipelines.phenotype import PIPELINE
from timeboxml.persistence.archive import read_archive, write_archive
from timeboxml.persistence.restricted import RefusedPickle
from timeboxml.preprocessing.codes import PLAIN_RANGE, Codes
from timeboxml.runtime.jobs import Status
from timeboxml.runtime.portable import portable_pickle
from timeboxml.search.proposer import Candidate
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem

_KIND, _CHOICES, _FEATURES = "checkpoint", "checkpoint.zip", "features.zip"
_REMEDY = "give another folder, or delete this one"
#: Keys among a checkpoint's choices. One of release 0.2.0 never gets the first.
_PREPARED, _FIRST_TRIAL = "prepared", "first trial with the present codes"
#: A checkpoint lacks this key if its table was prepared without `Request.reads_calendar`.
_CALENDAR = "calendar"
_HASHED_ROWS = 8192
#: The memory for the predictions of trials that could not be written and are not in the blend.
_UNWRITTEN_PREDICTION_BYTES = 2**27
#: A user's scorer is tried on so many rows, to tell it from another of the same name.
_SCORER_PROBE_ROWS = 500


def mismatch(folder: Path | str, what: str) -> CheckpointMismatch:
    return CheckpointMismatch(f"{folder}: is a checkpoint of {what}; {_REMEDY}")


@tagged("candidate")
@dataclass(frozen=True)
class _StoredCandidate:
    family: str
    settings: tuple[tuple[str, Any], ...] = ()


def _to_stored(trial: Trial) -> Trial:
    candidate = trial.candidate
    stored: Any = _StoredCandidate(candidate.family, tuple(candidate.settings.items()))
    return replace(trial, result=replace(trial.result, candidate=stored), models=())


def _from_stored(trial: Any) -> Trial:
    result, stored = trial.result, trial.result.candidate
    result = replace(result, candidate=Candidate.of(stored.family, dict(stored.settings)))
    # The first checkpoints gave a pruned trial its estimate as a score, and pipelines no digest.
    if result.status is Status.OK and result.detail == PRUNED_DETAIL:
        result = replace(result, status=Status.PRUNED, score=None, estimate=result.score)
    digest = trial.foreign or (PIPELINE if stored.family == PIPELINE else "")
    restored: Trial = replace(trial, result=result, foreign=digest)
    return restored


class DiskStore:
    """A trial store in a folder. A trial that cannot be written stays in memory instead."""

    def __init__(self, folder: Path, recoded: bool = False) -> None:
        """`recoded` says that fold models of release 0.2.0 do not fit the columns as coded now."""
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._choices: dict[str, Any] = (
            _read(folder / _CHOICES) if (folder / _CHOICES).exists() else {}
        )
        numbers = sorted(
            int(path.stem.partition("-")[2]) for path in folder.glob("trial-*[0-9].zip")
        )
        self._next = max(numbers, default=0) + 1
        self._unwritten = MemoryStore(_UNWRITTEN_PREDICTION_BYTES)
        self._choices_written, self._has_warned = True, False
        found = {
            number: _read(self._folder / f"trial-{number}.zip", optional=True) for number in numbers
        }
        self._earlier = {number: _from_stored(trial) for number, trial in found.items() if trial}
        latest = {trial.candidate: number for number, trial in self._earlier.items()}
        self._numbers = dict(sorted(latest.items(), key=lambda item: item[1]))
        first = self.settled(_FIRST_TRIAL, self._next) if recoded else 0
        self._with_models = {
            candidate
            for candidate, number in self._numbers.items()
            if number >= first and (folder / f"models-{number}.zip").exists()
        }

    def add(self, trial: Trial) -> None:
        number, self._next = self._next, self._next + 1
        self._drop_models(trial.candidate)
        self._numbers.pop(trial.candidate, None)
        self._numbers[trial.candidate] = number
        # A killed fit may have left models under this number, without their trial.
        self._remove(f"models-{number}.zip")
        # A trial holds only with the choices before it. Its models can be fitted again.
        written = self._write_choices() and self._write(f"trial-{number}.zip", _to_stored(trial))
        if written and trial.models:
            models = [pickle.loads(model) for model in trial.models]
            if written := self._write(f"models-{number}.zip", models):
                self._with_models.add(trial.candidate)
        if written:
            self._unwritten.discard(trial.candidate)
        else:
            self._unwritten.add(trial)

    def trials(self, with_models: bool = True) -> list[Trial]:
        unwritten = {trial.candidate: trial for trial in self._unwritten.trials()}
        found = (
            unwritten.get(candidate) or self._written_trial(number, with_models)
            for candidate, number in self._numbers.items()
        )
        return [trial for trial in found if trial]

    def keep_models_of(self, candidates: Collection[Candidate]) -> None:
        self._unwritten.keep_models_of(candidates)
        for candidate in self._with_models.difference(candidates):
            self._drop_models(candidate)

    def settled(self, name: str, value: Value) -> Value:
        if name not in self._choices:
            self._choices[name], self._choices_written = value, False
            self._write_choices()
        first: Value = self._choices[name]
        return first

    def _written_trial(self, number: int, with_models: bool) -> Trial | None:
        if not (trial := self._earlier.get(number)):
            if not (stored := _read(self._folder / f"trial-{number}.zip", optional=True)):
                return None
            trial = _from_stored(stored)
        if not with_models or trial.candidate not in self._with_models:
            return trial
        third_party = bool(trial.foreign or trial.candidate.get("estimator"))
        models = (
            _read(self._folder / f"models-{number}.zip", optional=True, third_party=third_party)
            or ()
        )
        return replace(trial, models=tuple(map(portable_pickle, models)))

    def _drop_models(self, candidate: Candidate) -> None:
        if candidate in self._with_models:
            self._with_models.remove(candidate)
            self._remove(f"models-{self._numbers[candidate]}.zip")

    def _remove(self, name: str) -> None:
        with suppress(OSError):
            (self._folder / name).unlink()

    def _write_choices(self) -> bool:
        self._choices_written = self._choices_written or self._write(_CHOICES, self._choices)
        return self._choices_written

    def _write(self, name: str, content: object) -> bool:
        """Return whether the file was written. The first failure gets a warning."""
        try:
            with replacing(self._folder / name, rescue=False) as file:
                write_archive(file, _KIND, content)
        except OSError as error:
            if not self._has_warned:
                self._has_warned = True
                message = (
                    f"the checkpoint {self._folder} could not be written ({error.strerror}), so "
                    "a later fit will repeat some trials; this fit's model is not affected"
                )
                # The search silences all warnings that name a line of timeboxml as their origin.
                warnings.warn_explicit(message, UserWarning, str(self._folder), 0, "checkpoint")
            return False
        return True


def _read(path: Path, optional: bool = False, third_party: bool = False) -> Any:
    """Read a file. If it is `optional`, return None when it is damaged or missing.

    The same holds for a file of user-defined models whose classes the loader refuses.
    """
    try:
        with path.open("rb") as file:
            return read_archive(file, _KIND, path, allow_pickle=None)
    except RefusedPickle as refusal:
        if not third_party:
            cause = f"{refusal.cause}, and loading that could run code"
            raise error_at(path, None, f"{cause}; {_REMEDY}") from None
    except (InputError, OSError):
        if not optional:
            raise error_at(path, None, f"cannot be read; {_REMEDY}") from None
    return None


def open_checkpoint(folder: Path, problem: Problem, strategy: str) -> DiskStore:
    """Open the folder's store, or raise if it is of other data, another metric or strategy."""
    if folder.exists() and not folder.is_dir():
        raise error_at(folder, None, "is a file; give a folder for the checkpoint")
    if not (folder / _CHOICES).exists():  # Earlier trials are worth resuming even on a full disk.
        check_writable(folder / _CHOICES)
    earlier = is_of_earlier_release(folder)
    has_calendar = reads_calendar(folder)
    store = DiskStore(folder, recoded=earlier and _is_recoded(problem))
    if has_calendar:
        store.settled(_CALENDAR, True)
    if not earlier:
        store.settled(_PREPARED, True)
    if store.settled("data", data := _fingerprint(problem)) != data:
        raise mismatch(folder, "other data")
    for name, value in (("metric", _metric_identity(problem)), ("strategy", strategy)):
        if (first := store.settled(name, value)) != value:
            raise mismatch(folder, f"another {name}, {first}")
    return store


def stored_features(folder: Path) -> Any:
    """Return the features of related tables for which the folder's trials hold, or None."""
    begun = all((folder / name).is_file() for name in (_CHOICES, _FEATURES))
    return _read(folder / _FEATURES) if begun else None


def store_features(folder: Path, features: object) -> None:
    """Keep the choice of features, since one under another deadline would differ."""
    with suppress(OSError, InputError):  # Opening the checkpoint reports a bad folder.
        check_writable(folder / _FEATURES)
        with replacing(folder / _FEATURES, rescue=False) as file:
            write_archive(file, _KIND, features)


def is_of_earlier_release(folder: Path) -> bool:
    """Return whether release 0.2.0 began the checkpoint in this folder."""
    return _lacks(folder, _PREPARED)


def reads_calendar(folder: Path) -> bool:
    """Return whether the checkpoint is new, or began when times were read as they are now."""
    return not _lacks(folder, _CALENDAR)


def _lacks(folder: Path, key: str) -> bool:
    return (folder / _CHOICES).is_file() and key not in _read(folder / _CHOICES)


def _is_recoded(problem: Problem) -> bool:
    """Return whether the columns are coded otherwise than release 0.2.0 coded them."""
    codes = Codes.fit(problem.features, problem.categorical)
    if codes.subtracted or problem.is_sparse:
        return bool(codes.rescaled)
    sizes = [np.nanmax(np.abs(problem.features[:, at])) for at in codes.rescaled]
    return any(PLAIN_RANGE[0] <= size <= PLAIN_RANGE[1] for size in sizes)


def _fingerprint(problem: Problem) -> str:
    from timeboxml.persistence.positional import as_one_matrix

    features, target = as_one_matrix(problem.table), problem.target
    facts = (features.shape, target.task.value, problem.categorical, problem.chronological)
    digest = hashlib.sha256(repr(facts).encode())
    if (timeline := problem.timeline) and (timeline.series or timeline.horizon):
        digest.update(repr((timeline.series, timeline.horizon)).encode())
    if timeline and timeline.label_window:
        digest.update(repr(timeline.label_window).encode())
    if problem.monotone or (isinstance(problem.cv, int) and problem.cv):
        digest.update(repr((problem.monotone, isinstance(problem.cv, int) and problem.cv)).encode())
    sides = [] if isinstance(problem.cv, int) else [side for pair in problem.cv for side in pair]
    parts = [features.data, features.indices, features.indptr] if problem.is_sparse else [features]
    parts += [] if problem.past_only is None else [problem.past_only]
    for array in (*parts, target.values, problem.weights, problem.groups, *sides):
        digest.update(b"|")
        array = np.empty(0) if array is None else array
        for start in range(0, len(array), _HASHED_ROWS):
            digest.update(np.ascontiguousarray(array[start : start + _HASHED_ROWS]).data)
    return digest.hexdigest()


def _metric_identity(problem: Problem) -> str:
    metric = problem.metric
    if not metric.is_custom:
        return metric.name
    rows = np.random.default_rng(0).permutation(problem.rows)[:_SCORER_PROBE_ROWS]
    truth = problem.target.take(rows).matrix()
    wrong = 0.8 * np.roll(truth, 1, axis=0) + 0.2 * truth.mean(axis=0)
    return f"{metric.name} (which scores a fixed guess {problem.score(rows, wrong):.6g})"
