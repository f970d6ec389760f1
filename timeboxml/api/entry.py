"""The challenge entry: the engine behind the interface that ingestion programs call."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from timeboxml.api.answers import Labels, read_target
from timeboxml.api.components import import_components
from timeboxml.arrays import Array, Matrix
from timeboxml.data.target import Target
from timeboxml.data.task import Task, infer_task
from timeboxml.engine.settings import Settings
from timeboxml.ensemble.decisions import decision_scores
from timeboxml.ensemble.fitted_model import FittedModel
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.catalog import challenge_metric, find_metric
from timeboxml.metrics.metric import Metric, Wants
from timeboxml.metrics.scores import REGRESSION_METRICS, canonical_metric
from timeboxml.options import (
    CHALLENGE_CORES,
    CHALLENGE_MEMORY_GB,
    DEFAULT_FIT_BUDGET,
    DEFAULT_STRATEGY,
    OUTPUTS,
)
from timeboxml.persistence.models import as_bytes, from_bytes, load_model, save_model
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import granted_limits
from timeboxml.tags import tagged
from timeboxml.validation.problem import Problem

#: Without row counts: the teaching kits predict the training rows, and as many again is likely.
UNKNOWN_PREDICT_FACTOR = 2
#: An info with any of these is the challenge's, whose programs want probabilities or values.
_TASK_KEYS = ("task", "metric", "label_num")


@tagged("entry")
@dataclass(frozen=True)
class FittedEntry:
    model: FittedModel
    columns: int
    sparse: bool
    #: None if it answers with probabilities or values.
    labels: Labels | None = None


class Entry:
    """A model that fits and predicts within `info["time_budget"]` seconds of being made.

    Parameters
    ----------
    info : mapping, optional
        The data set's info; docs/submissions.md lists the keys. What is absent is inferred.
    strategy : {"auto", "voting", "dsge"}
        Used unless `info` names one.
    default_budget : float
        Seconds, used unless `info` has a `time_budget`.
    output : {"auto", "labels", "probabilities"}
        What `predict` gives for classes, unless `info` describes the task. "auto" follows the form
        of `y`.
    """

    def __init__(
        self,
        info: Mapping[str, Any] | None = None,
        *,
        strategy: str = DEFAULT_STRATEGY,
        default_budget: float = DEFAULT_FIT_BUDGET,
        output: str = "probabilities",
    ) -> None:
        self._output = output
        if self._output not in OUTPUTS:
            raise InputError(f"unknown output {output!r}; use one of {', '.join(OUTPUTS)}")
        self._info = {"strategy": strategy, "time_budget": default_budget, **(info or {})}
        self._deadline = Deadline.after(float(self._info["time_budget"]))
        self._limits = granted_limits(
            self._info.get("cores", CHALLENGE_CORES),
            self._info.get("memory_gb", CHALLENGE_MEMORY_GB),
        )
        self._fitted: FittedEntry | None = None

    def fit(self, X: Any, y: Any) -> Entry:
        """Fit on an array or a sparse matrix. A second call gets the whole budget again."""
        # Late, so that predicting never imports the search.
        from timeboxml.strategies.run import fit, warn_of_trouble

        if self._fitted:
            self._deadline = Deadline.after(float(self._info["time_budget"]))
        problem, labels = self._problem(_as_matrix(X), np.asarray(y))
        journal = Journal(self._info.get("event_log"))
        trials = self._info.get("max_trials")
        deadline = Deadline(float("inf")) if trials else self._deadline
        answer = fit(problem, self._settings(problem), deadline, journal)
        warn_of_trouble(journal)
        model = answer.model
        if problem.metric.wants is Wants.LABELS:
            model = model.followed_by(decision_scores(answer.thresholds, problem.target.task))
        self._fitted = FittedEntry(model, problem.columns, problem.is_sparse, labels)
        return self

    def predict(self, X: Any) -> Array:
        """Probabilities, labels or values in the solution's shape; one column comes as a vector.

        For a metric of labels they are decision scores, whose threshold is 0.5.
        """
        fitted, features = self._require_fit(), _as_matrix(X)
        if not features.shape[0]:
            return np.empty(0)
        if features.shape[1] != fitted.columns:
            cause = f"X has {features.shape[1]} columns, but the model has {fitted.columns}"
            raise InputError(f"{cause}; give the columns that it was fitted on")
        if fitted.sparse == isinstance(features, np.ndarray):
            from scipy.sparse import csr_matrix

            features = csr_matrix(features) if fitted.sparse else features.toarray()
        prediction = fitted.model.predict(features, self._limits.cores)
        if fitted.labels:
            prediction = fitted.labels.choose(prediction)
        return prediction[:, 0] if prediction.shape[1] == 1 else prediction

    def save(self, prefix: str | Path) -> bool:
        """Write `PREFIX_model.pickle`, and say whether that was possible.

        The kits call this unguarded on a folder that may be read-only, so it does not raise.
        """
        with suppress(OSError):
            save_model(self._require_fit(), Path(f"{prefix}_model.pickle"))
            return True
        return False

    def load(self, prefix: str | Path, allow_pickle: bool = True) -> Entry:
        """Read `PREFIX_model.pickle` if there is one. Allow pickles only from those you trust."""
        path = Path(f"{prefix}_model.pickle")
        if path.exists():
            saved = load_model(path, allow_pickle)
            if not isinstance(saved, FittedEntry):
                raise error_at(
                    path, None, "holds an estimator; load it the same way that it was saved"
                )
            self._fitted = saved
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_fitted": self._fitted and as_bytes(self._fitted)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        fitted = state["_fitted"]
        self._output = "probabilities"  # For a pickle from before there was a choice.
        vars(self).update(
            state, _fitted=from_bytes(fitted) if isinstance(fitted, bytes) else fitted
        )

    def _require_fit(self) -> FittedEntry:
        if self._fitted is None:
            raise InputError("the model is not fitted; call fit, or load a saved one")
        return self._fitted

    def _problem(self, features: Matrix, y: Array) -> tuple[Problem, Labels | None]:
        info = self._info
        if features.shape[0] != len(y) or not len(y):
            cause = f"X has {features.shape[0]} rows and y has {len(y)}"
            raise InputError(f"{cause}; give some rows, with one label each")
        if any(key in info for key in _TASK_KEYS):
            solution, labels = y.astype(float).reshape(len(y), -1), None
            task = Task(info["task"]) if "task" in info else self._inferred_task(solution)
        else:
            solution, task, labels = read_target(features, y, self._output)
        target = Target.from_solution(solution, task, int(info.get("label_num", 0)))
        types = info.get("feat_types") or [info.get("feat_type")] * features.shape[1]
        dense = isinstance(features, np.ndarray)
        problem = Problem(
            features,
            target,
            tuple(i for i, name in enumerate(types) if name == "Categorical") if dense else (),
            self._metric(target, "acc_metric" if labels else task.default_metric),
            chronological=bool(int(info.get("is_chronological_order", 0))),
            seed=int(info.get("seed", 0)),
        )
        return problem, labels

    def _inferred_task(self, solution: Array) -> Task:
        task = infer_task(solution)
        if "metric" not in self._info or solution.shape[1] > 1 or task is Task.BINARY:
            return task
        if canonical_metric(self._info["metric"]) in REGRESSION_METRICS:
            return Task.REGRESSION
        return Task.MULTICLASS if (solution % 1 == 0).all() else task

    def _metric(self, target: Target, default: str) -> Metric:
        if self._info.get("fitness") == "f1_weighted":
            return find_metric("f1_weighted", target)
        return challenge_metric(self._info.get("metric", default), target)

    def _settings(self, problem: Problem) -> Settings:
        info = self._info
        unlabelled = info.get("test_num", UNKNOWN_PREDICT_FACTOR * problem.rows)
        return Settings(
            self._limits,
            info["strategy"],
            predict_rows=int(unlabelled) + int(info.get("valid_num", 0)),
            max_trials=info.get("max_trials"),
            grammar=info.get("grammar"),
            components=import_components(info.get("components", {})),
            plain_evolution=bool(info.get("plain_evolution")),
            without=frozenset(info.get("_without", ())),
        )


def _as_matrix(table: Any) -> Matrix:
    matrix = table.tocsr() if hasattr(table, "tocsr") else np.asarray(table)
    if matrix.ndim > 2 and len(matrix):  # Stacked images.
        matrix = matrix.reshape(len(matrix), -1)
    if matrix.ndim != 2 and matrix.shape[0]:
        raise InputError(f"X has {matrix.ndim} dimensions; give a table of rows and columns")
    return matrix if matrix.dtype in (np.float32, np.float64) else matrix.astype(float)
