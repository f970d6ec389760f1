"""What the classifier and the regressor share: their options, and the way to the engine."""

from __future__ import annotations

import importlib
import math
import warnings
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from timeboxml.api.components import import_components, own_estimators
from timeboxml.api.inputs import (
    Inputs,
    Training,
    sample_weights,
    warn_if_grouped,
    warn_if_misaligned,
)
from timeboxml.api.insights import Insights
from timeboxml.api.progress import ShownJournal
from timeboxml.api.record import fit_record, score_sentence
from timeboxml.api.saved_state import SavedEstimator, as_data, require_whole
from timeboxml.api.shipping import Shipping
from timeboxml.arrays import Array, Matrix
from timeboxml.data.target import Target
from timeboxml.data.task import Task
from timeboxml.engine.settings import Settings
from timeboxml.ensemble.fitted_model import FEW_ROWS
from timeboxml.ensemble.recall import Recall
from timeboxml.errors import InputError, error_at
from timeboxml.inspection.columns import Layout
from timeboxml.metrics.catalog import find_metric
from timeboxml.metrics.metric import Metric
from timeboxml.options import (
    CHALLENGE_CORES,
    DEFAULT_FIT_BUDGET,
    DEFAULT_STRATEGY,
)
from timeboxml.persistence.format1.files import upgraded_attributes
from timeboxml.persistence.models import as_bytes, from_bytes, load_model, save_model
from timeboxml.runtime.clock import Deadline, now
from timeboxml.runtime.journal import Account, Journal
from timeboxml.runtime.limits import Limits, granted_limits, usable_cpus
from timeboxml.runtime.process_state import kept_warning_filters
from timeboxml.validation.problem import Problem
from timeboxml.validation.repeats import with_repeats_grouped

if TYPE_CHECKING:
    from timeboxml.engine.answer import Answer

_DEFAULT_METRICS = {
    Task.BINARY: "roc_auc",
    Task.MULTICLASS: "neg_log_loss",
    Task.MULTILABEL: "auc_metric",
    Task.REGRESSION: "r2",
}
SEEDS = 2**31
#: A pickle holds these as a format 2 archive, under that key, and so names no private class.
_PRIVATE_ATTRIBUTES, _ARCHIVE = ("_model", "_inputs", "_record", "_findings"), "_archive"

Self = TypeVar("Self", bound="AutoEstimator")


class AutoEstimator(Insights, BaseEstimator):
    _role: ClassVar[str] = ""

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        strategy: str = DEFAULT_STRATEGY,
        metric: Any = None,
        time_order: bool | str = False,
        max_trials: int | None = None,
        n_jobs: int = CHALLENGE_CORES,
        memory_gb: float | None = None,
        grammar: str | Path | None = None,
        components: Mapping[str, type | str] | None = None,
        random_state: Any = 0,
        pos_label: Any = None,
        extra_models: Mapping[str, Any] | None = None,
        checkpoint: str | Path | None = None,
        executor: Any = None,
        column_types: Mapping[Any, str] | None = None,
        max_model_mb: float | None = None,
        max_predict_ms: float | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.time_budget = time_budget
        self.strategy = strategy
        self.metric = metric
        self.time_order = time_order
        self.max_trials = max_trials
        self.n_jobs = n_jobs
        self.memory_gb = memory_gb
        self.grammar = grammar
        self.components = components
        self.random_state = random_state
        self.pos_label = pos_label
        self.extra_models = extra_models
        self.checkpoint = checkpoint
        self.executor = executor
        self.column_types = column_types
        self.max_model_mb = max_model_mb
        self.max_predict_ms = max_predict_ms
        self.verbose = verbose

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search and fit within the budget. Ctrl-C keeps the best model so far.

        Rows that share a value in `groups`, or that repeat each other, are never on both sides of
        a validation split.
        """
        start = now()
        # Late, so that predicting never imports the search.
        from timeboxml.inspection.review import Review, reserved_seconds, review_deadline
        from timeboxml.persistence.checkpoint import open_checkpoint
        from timeboxml.strategies.run import fit, warn_of_trouble

        require_whole(self.get_params(deep=False))
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        with kept_warning_filters:
            budget, settings, shipping = self._budget(), self._settings(), self._shipping()
            journal = ShownJournal(start, budget) if self.verbose else Journal()
            with journal.phase("encode"):
                warn_if_misaligned(X, y=y, sample_weight=sample_weight, groups=groups)
                training = Training.of(X, self.column_types, self.time_order, budget)
                target, described = self._target(y)
                metric = self._metric(target, described, sample_weight is not None)
                problem, positions = self._problem(training, target, metric, sample_weight, groups)
                if groups is None:
                    warn_if_grouped(X, training.inputs, problem)
                settings = shipping.narrowed(settings, training, X)
                store = (
                    open_checkpoint(Path(self.checkpoint), problem, self.strategy)
                    if self.checkpoint
                    else None
                )
            end = Deadline(start + budget)
            answer = fit(problem, settings, end.earlier(reserved_seconds(budget)), journal, store)
            recall = None
            if groups is None and problem.groups is not None and answer.validation:
                unlimited = self.max_model_mb is None and self.max_predict_ms is None
                rows, prediction = answer.validation.rows, answer.validation.prediction
                recall = Recall.fit(problem, rows, prediction) if unlimited else None
            facts = Account(start, journal.events).facts
            layout = Layout(training.inputs.columns, training.inputs.schema)
            with journal.phase("review"):
                findings = Review(
                    problem,
                    answer,
                    layout,
                    layout.ranked(facts.get("importance", ())),
                    positions,
                    training.given_rows,
                    settings.limits.cores,
                    shipping.part_bytes,
                ).findings(review_deadline(end, budget, facts.get("interrupted", False)))
        # Only now, or the review would find its held-out rows' own labels.
        answer = replace(answer, model=replace(answer.model, recall=recall))
        self._keep(answer, training.inputs, target, described)
        self._findings = findings
        self._record = fit_record(
            Account(start, journal.events), now() - start, budget, findings, layout
        )
        self._record["labels_from"] = y.name if isinstance(getattr(y, "name", 0), str) else None
        self._record["max_trials"] = self.max_trials
        if isinstance(journal, ShownJournal):
            journal.end(score_sentence(self._record))
        warn_of_trouble(journal)
        for message in shipping.overruns(self._file_bytes, self._answer, X):
            warnings.warn(message, stacklevel=2)
        return self

    def _keep(
        self, answer: Answer, inputs: Inputs, target: Target, described: dict[str, Any]
    ) -> None:
        self._model, self._inputs, self.n_features_in_ = answer.model, inputs, inputs.columns
        self.__dict__.update(described)
        if not target.is_regression:
            self.threshold_ = (
                float(answer.thresholds[0]) if target.task is Task.BINARY else answer.thresholds
            )
        if hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if inputs.names is not None:
            self.feature_names_in_: Array = inputs.names

    @property
    def schema_(self) -> pd.DataFrame:
        """What each column was taken for, with its decimal mark, unit, date order and levels."""
        check_is_fitted(self)
        return self._inputs.describe()

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file.

        It is plain data, unless the model holds one of your own or a pipeline of "dsge".
        """
        check_is_fitted(self)
        save_model(self._saved(self._shipping().out_of_fold_bytes(self._file_bytes)), Path(path))

    def _saved(self, out_of_fold_bytes: float) -> SavedEstimator:
        parameters = {**self.get_params(deep=False), "executor": None}
        attributes = {name: value for name, value in vars(self).items() if name not in parameters}
        if self._findings:
            attributes["_findings"] = self._findings.for_file(out_of_fold_bytes)
        return SavedEstimator(self._role, as_data(parameters), attributes)

    def _file_bytes(self) -> int:
        return len(as_bytes(self._saved(0)))

    @classmethod
    def load(cls: type[Self], path: str | Path, allow_pickle: bool = True) -> Self:
        """Read a saved model.

        A pickle runs code when it is loaded. For a file that you do not trust give
        `allow_pickle=False`, which refuses any that holds one.
        """
        saved = load_model(Path(path), allow_pickle)
        if isinstance(saved, cls):
            return saved
        if isinstance(saved, SavedEstimator):
            importlib.import_module("timeboxml.api.estimators")  # It defines the subclasses.
            for kind in [cls] if cls._role else cls.__subclasses__():
                if kind._role == saved.role:
                    model = kind.__new__(kind)
                    model._restore({**saved.parameters, **saved.attributes})
                    return model
        held = getattr(saved, "role", getattr(saved, "_role", "challenge entry"))
        raise error_at(path, None, f"holds a {held}; load it the same way that it was saved")

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "executor": None}  # A connection cannot be stored.
        ours = {name: state.pop(name) for name in _PRIVATE_ATTRIBUTES if name in state}
        return {**state, _ARCHIVE: as_bytes(ours) if ours else None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if _ARCHIVE not in state:
            state = upgraded_attributes(state)
        archive = state.pop(_ARCHIVE, None)
        self._restore({**state, **(from_bytes(archive) if archive else {})})

    def _restore(self, attributes: dict[str, Any]) -> None:
        AutoEstimator.__init__(self)  # Parameters that are newer than the file get their defaults.
        self.__dict__.update(attributes)

    def __sklearn_clone__(self: Self) -> Self:
        """A connection cannot be copied either, so clones share it."""
        executor, self.executor = self.executor, None
        try:
            clone: Self = super().__sklearn_clone__()
        finally:
            self.executor = executor
        clone.executor = executor
        return clone

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_record")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"allow_nan": True, "X_types": ["2darray", "sparse", "string"]}

    def _target(self, y: Any) -> tuple[Target, dict[str, Any]]:
        """Also returns the attributes that describe it, which are set once the fit has ended."""
        raise NotImplementedError

    def _answer(self, X: Any) -> Array:
        return self._predicted(self._features(X))

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self)
        with kept_warning_filters:
            return self._inputs.transform(X, type(self).__name__)

    def _predicted(self, features: Matrix) -> Array:
        # Finding out the machine's limits takes longer than predicting a row.
        threads = self._limits().cores if features.shape[0] > FEW_ROWS else 1
        return self._model.predict(features, threads)

    def _shipping(self) -> Shipping:
        limits = {"max_model_mb": self.max_model_mb, "max_predict_ms": self.max_predict_ms}
        return Shipping(*(math.inf if v is None else _positive(n, v) for n, v in limits.items()))

    def _budget(self) -> float:
        if self.max_trials is not None and not (
            isinstance(self.max_trials, Integral) and self.max_trials > 0
        ):
            raise InputError(f"max_trials is {self.max_trials!r}; give a positive whole number")
        if self.time_budget is None:
            return math.inf if self.max_trials else DEFAULT_FIT_BUDGET
        return _positive("time_budget", self.time_budget)

    def _limits(self) -> Limits:
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise InputError(f"n_jobs is {self.n_jobs!r}; give a number of cores, or -1 for all")
        cores = self.n_jobs if self.n_jobs > 0 else max(1, len(usable_cpus()) + 1 + self.n_jobs)
        return granted_limits(
            int(cores), None if self.memory_gb is None else _positive("memory_gb", self.memory_gb)
        )

    def _settings(self) -> Settings:
        return Settings(
            self._limits(),
            self.strategy,
            max_trials=self.max_trials,
            keep_on_interrupt=True,
            wants_fold_models=True,
            grammar=str(self.grammar) if self.grammar else None,
            components=import_components(self.components or {}),
            extra_models=own_estimators(self.extra_models, self._role == "regressor"),
            cluster=self.executor,
        )

    def _metric(self, target: Target, described: Mapping[str, Any], weighted: bool) -> Metric:
        default = (
            "roc_auc"
            if weighted and target.task is Task.MULTILABEL
            else _DEFAULT_METRICS[target.task]
        )
        labels = described.get("classes_")
        if labels is not None and target.task is Task.BINARY:
            labels = (
                None
                if len(labels) < 2
                else labels[:: 1 if labels[1] == described["pos_label_"] else -1]
            )
        return find_metric(self.metric or default, target, weighted=weighted, labels=labels)

    def _problem(
        self,
        training: Training,
        target: Target,
        metric: Metric,
        weight: Any,
        groups: Any,
    ) -> tuple[Problem, Array]:
        """Also returns the position that each of its rows has among those given."""
        rows, features = training.given_rows, training.features
        for name, given in (("y", target), ("groups", groups)):
            if given is not None and len(given) != rows:
                cause = f"inconsistent numbers of samples: X has {rows} and {name} has {len(given)}"
                raise InputError(f"{cause}; give one per row")
        weights = sample_weights(weight, rows)
        places = training.order(weights)
        order = training.rows[places]
        group_numbers = (
            None if groups is None else pd.factorize(np.asarray(groups).ravel())[0][order]
        )
        if group_numbers is not None and len(np.unique(group_numbers)) < 2:
            raise InputError("all rows are in one group, so none can validate; give two or more")
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(SEEDS)
        if not np.array_equal(places, np.arange(features.shape[0])):
            features = features[places]
        if self.time_order is False:  # Otherwise a later repeat is just what the future holds.
            group_numbers = with_repeats_grouped(features, group_numbers)
        problem = Problem(
            features,
            target.take(order),
            training.inputs.categorical(training.origins),
            metric,
            chronological=self.time_order is not False,
            weights=None if weights is None else weights[order] / weights[order].mean(),
            groups=group_numbers,
            seed=int(seed) % SEEDS,
        )
        return problem, order


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; give a positive number")
    return float(value)
