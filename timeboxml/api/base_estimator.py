"""What the classifier and the regressor share: their options, and the way to the engine."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import timedelta
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from timeboxml.api.components import import_components, own_estimators
from timeboxml.api.deployment import DeploymentLimits
from timeboxml.api.inputs import (
    EncodedRows,
    checked_table,
    encode_rows,
    misalignments,
    schema_of,
    warn_caller,
)
from timeboxml.api.insights import Insights
from timeboxml.api.migration import with_result
from timeboxml.api.progress import ShownJournal
from timeboxml.api.refitting import chosen_members, like_earlier, ordered_targets
from timeboxml.api.result import FitResult
from timeboxml.api.saved_state import (
    LeftOut,
    SavedEstimator,
    as_data,
    forget_imports,
    require_whole,
)
from timeboxml.arrays import Array, Matrix
from timeboxml.engine.settings import Settings
from timeboxml.ensemble.fitted_model import FEW_ROWS
from timeboxml.errors import InputError, error_at
from timeboxml.metrics.scorers import scorer_pos_label
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY
from timeboxml.persistence.format1.files import upgraded_attributes
from timeboxml.persistence.models import as_bytes, from_bytes, load_model, save_model
from timeboxml.preparation.prepare import Prepared, prepare
from timeboxml.preparation.request import Request
from timeboxml.preprocessing.schema.frames import as_frame, plain_name
from timeboxml.runtime.clock import Deadline, now
from timeboxml.runtime.journal import Journal
from timeboxml.runtime.limits import Limits, granted_limits, usable_cpus
from timeboxml.runtime.process_state import kept_warning_filters

SEEDS = 2**31
#: Encoding may take this share of the budget, or however short that is, this many seconds.
ENCODING_SHARE, LEAST_ENCODING_SECONDS = 0.35, 1.0
#: A pickle holds the result as an archive under this key, and so names no private class.
_ARCHIVE = "_archive"

Self = TypeVar("Self", bound="AutoEstimator")


class AutoEstimator(Insights, BaseEstimator):
    _role: ClassVar[str] = ""
    _task: ClassVar[str]

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        strategy: str = DEFAULT_STRATEGY,
        metric: Any = None,
        time_order: bool | str | None = None,
        series: Any = None,
        cv: Any = None,
        monotone: Mapping[Any, int] | None = None,
        horizon: float | timedelta | None = None,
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
        keep_rows: bool = False,
        text_model: str | Path | None = None,
        verbose: bool | int = False,
    ) -> None:
        self.time_budget = time_budget
        self.strategy = strategy
        self.metric = metric
        self.time_order = time_order
        self.series = series
        self.cv = cv
        self.monotone = monotone
        self.horizon = horizon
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
        self.keep_rows = keep_rows
        self.text_model = text_model
        self.verbose = verbose

    def fit(self: Self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Search and fit within the budget. Ctrl-C keeps the best model so far.

        Parameters
        ----------
        X : frame, array or sparse matrix of shape (n_rows, n_columns)
            The training rows.
        y : array-like of shape (n_rows,) or (n_rows, n_targets)
            The target, or several. Rows that lack one are left out, with a warning.
        sample_weight : array-like of shape (n_rows,), optional
            Weights from 0 up, for the fits and for the validation score.
        groups : array-like of shape (n_rows,), optional
            Rows that share a value are never on both sides of a validation split. Nor are
            duplicate rows, with or without it.

        Returns
        -------
        self
        """
        return self._fit(X, y, sample_weight, groups, self.cv, None)

    def refit(
        self: Self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, cv: Any = None
    ) -> Self:
        """Train the chosen members on these rows within the budget, with no search.

        The calibration, the validation score and the intervals are renewed. The earlier rows are
        forgotten, so give them too if they still count. If it fails, the model stays as it was.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`.
        y, sample_weight, groups : array-like
            As for `fit`.
        cv : int, splitter or list of index pairs, optional
            For these rows, instead of the model's own.

        Returns
        -------
        self
        """
        check_is_fitted(self)
        if cv is None and isinstance(self.cv, (Iterable, LeftOut)):
            cause = "the model's cv was for the earlier rows, or is not in its file"
            raise InputError(f"{cause}; give refit a cv for these rows, such as cv=5")
        return self._fit(X, y, sample_weight, groups, self.cv if cv is None else cv, self.result_)

    def _fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any,
        groups: Any,
        cv: Any,
        earlier: FitResult | None,
    ) -> Self:
        start = now()
        require_whole({**self.get_params(deep=False), "cv": cv})
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        if self.text_model and self.strategy != "auto":
            raise InputError("only the strategy auto uses a text encoder; leave out text_model")
        with kept_warning_filters:
            seconds = max(self._budget() * ENCODING_SHARE, LEAST_ENCODING_SECONDS)
            warn_caller(misalignments(X, y=y, sample_weight=sample_weight, groups=groups))
            seed = self.random_state
            if not isinstance(seed, Integral):
                seed = check_random_state(seed).randint(SEEDS)
            table, types = self._typed_table(X)
            labels = self._checked_target(y)
            labels = ordered_targets(earlier, labels, hasattr(y, "columns")) if earlier else labels
            own_positive = scorer_pos_label(self.metric)
            request = Request(
                self._task,
                metric=self.metric,
                pos_label=own_positive if self.pos_label is None else self.pos_label,
                target_name=y.name if isinstance(getattr(y, "name", 0), str) else None,
                target_names=tuple(map(plain_name, getattr(labels, "columns", ()))),
                column_types=types,
                time_order=self.time_order,
                series=self.series,
                horizon=self.horizon,
                text_model=str(self.text_model) if self.text_model else None,
                cores=self._limits().cores,
                sample_weight=sample_weight,
                groups=groups,
                cv=cv,
                monotone=self.monotone,
                seed=int(seed) % SEEDS,
                deadline=start + seconds,
            )
            if earlier:
                table, request = like_earlier(earlier, table, request)
            elif self._resumes_earlier_release():
                request = replace(request, time_order=self.time_order or False, plain=True)
            prepared = prepare(table, labels, request)
            warn_caller(prepared.warnings)
            if request.time_order is None and prepared.time_column is not None:
                found = f"the rows are in time order by {prepared.time_column!r}"
                if prepared.series:
                    found += f", with a series for each {' and '.join(map(repr, prepared.series))}"
                remedy = "give time_order to confirm it, or time_order=False for random folds"
                warn_caller([f"{found}, so the latest ones validate; {remedy}"])
            return self.fit_prepared(prepared, start, table, refit=bool(earlier))

    def _resumes_earlier_release(self) -> bool:
        if not self.checkpoint:
            return False
        from timeboxml.persistence.checkpoint import is_of_earlier_release

        return is_of_earlier_release(Path(self.checkpoint))

    def _typed_table(self, X: Any) -> tuple[Any, dict[Any, str]]:
        table, types = checked_table(X), self.column_types
        if types is not None and not isinstance(types, Mapping):
            raise InputError(f"column_types is {types!r}; give a dictionary of names and types")
        if not types:
            return table, {}
        if sparse.issparse(table):
            raise InputError("a sparse matrix holds only numbers; leave out column_types")
        return as_frame(pd.DataFrame(table)), {plain_name(name): types[name] for name in types}

    def fit_prepared(
        self: Self, prepared: Prepared, start: float, table: Any = None, refit: bool = False
    ) -> Self:
        """For the command line, which prepares its file itself. The budget counts from `start`."""
        # Late, so that predicting never imports the search.
        from timeboxml.api.fitting import Fitting
        from timeboxml.strategies.run import warn_of_trouble

        budget, limits = self._budget(), self._deployment_limits()
        journal = ShownJournal(start, budget) if self.verbose else Journal()
        settings = limits.narrowed(self._settings(), prepared.inputs, table)
        if prepared.problem.monotone and (self.strategy != "auto" or self.extra_models):
            cause = "only the strategy auto's own models keep monotone constraints"
            raise InputError(f"{cause}; choose it, and leave out any models of your own")
        if refit:
            members = chosen_members(self.result_, self.strategy)
            settings = replace(settings, members=members, max_trials=None)
        fitting = Fitting(prepared, settings, journal, start, Deadline(start + budget))
        result = fitting.reviewed(None if refit else self.checkpoint, limits.part_bytes)
        if refit and not result.record.blend:
            cause = result.record.notes.get("prior_reason", "no member finished")
            raise InputError(f"the model was not refitted, as {cause}; allow more time or rows")
        self.result_ = result
        self.n_features_in_ = result.inputs.columns
        self.__dict__.pop("feature_names_in_", None)
        if result.inputs.names is not None:
            self.feature_names_in_: Array = result.inputs.names
        if classes := result.classes:
            self.classes_, self.pos_label_ = classes.labels, classes.pos_label
            binary = classes.positive is not None
            self.threshold_ = float(result.thresholds[0]) if binary else result.thresholds
        if isinstance(journal, ShownJournal):
            journal.end(result.record.score_sentence)
        warn_of_trouble(journal)
        warn_caller(limits.overruns(self._file_bytes, self.raw_predict, prepared, table))
        return self

    @property
    def schema_(self) -> pd.DataFrame:
        """What each column was taken for, with its decimal mark, unit, date order and levels."""
        check_is_fitted(self)
        return schema_of(self.result_.inputs).describe()

    def save(self, path: str | Path) -> None:
        """Write the fitted model to one file.

        It is plain data, unless the model holds one of your own or a pipeline of "dsge".

        Parameters
        ----------
        path : str or Path
            The file, which is replaced only once the new one is complete.
        """
        check_is_fitted(self)
        room = self._deployment_limits().out_of_fold_bytes(self._file_bytes)
        save_model(self._saved(room), Path(path))

    def _saved(self, out_of_fold_bytes: float) -> SavedEstimator:
        parameters = {**self.get_params(deep=False), "executor": None}
        attributes = {name: value for name, value in vars(self).items() if name not in parameters}
        if findings := self.result_.findings:
            kept = findings.for_file(out_of_fold_bytes)
            attributes["result_"] = replace(self.result_, findings=kept)
        return SavedEstimator(self._role, as_data(parameters), attributes)

    def _file_bytes(self) -> int:
        return len(as_bytes(self._saved(0)))

    @classmethod
    def load(
        cls: type[Self],
        path: str | Path,
        allow_pickle: bool | None = None,
        text_model: str | Path | None = None,
    ) -> Self:
        """Read a saved model.

        Parameters
        ----------
        path : str or Path
            A file that `save` or `timeboxml fit` wrote, in this release or an earlier one.
        allow_pickle : bool, optional
            By default a pickle in the file may build only a fixed list of classes. True loads any,
            and so runs code: give it only for a file that you trust. False refuses all.
        text_model : str or path, optional
            The sentence encoder that the model was fitted with, if it has moved or is to be
            downloaded. Without this, nothing is downloaded.

        Returns
        -------
        estimator
        """
        saved = load_model(Path(path), allow_pickle)
        if not allow_pickle:
            forget_imports(saved)
        if isinstance(saved, cls):
            return saved
        if isinstance(saved, SavedEstimator):
            importlib.import_module("timeboxml.api.estimators")  # It defines the subclasses.
            for kind in [cls] if cls._role else cls.__subclasses__():
                if kind._role == saved.role:
                    model = kind.__new__(kind)
                    model._restore({**saved.parameters, **saved.attributes})
                    if text_model:
                        model._use_text_model(str(text_model))
                    return model
        held = getattr(saved, "role", getattr(saved, "_role", "challenge entry"))
        raise error_at(path, None, f"holds a {held}; load it the same way that it was saved")

    def _use_text_model(self, name: str) -> None:
        inputs = self.result_.inputs
        schema = inputs.schema and inputs.schema.with_text_model(name)
        self.result_ = replace(self.result_, inputs=replace(inputs, schema=schema))
        self.text_model = self.text_model and name

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "executor": None}  # A connection cannot be stored.
        result = state.pop("result_", None)
        return {**state, _ARCHIVE: result and as_bytes({"result_": result})}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if _ARCHIVE not in state:
            state = upgraded_attributes(state)
        archive = state.pop(_ARCHIVE, None)
        self._restore({**state, **(from_bytes(archive) if archive else {})})

    def _restore(self, attributes: dict[str, Any]) -> None:
        AutoEstimator.__init__(self)  # Parameters that are newer than the file get their defaults.
        self.__dict__.update(with_result(attributes))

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
        return hasattr(self, "result_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    def _more_tags(self) -> dict[str, Any]:
        return {"allow_nan": True, "X_types": ["2darray", "sparse", "string"]}

    def _checked_target(self, y: Any) -> Any:
        raise NotImplementedError

    def raw_predict(self, X: Any) -> Array:
        """The model's own output, for the commands: of two classes, one column for the positive."""
        return self._predicted(self._features(X))

    def _features(self, X: Any) -> Matrix:
        check_is_fitted(self)
        with kept_warning_filters:
            features = encode_rows(self.result_.inputs, X, type(self).__name__)
        if self.result_.findings and not isinstance(X, EncodedRows):
            warn_caller(self.result_.findings.time_warnings(features))
        return features

    def _predicted(self, features: Matrix) -> Array:
        # Finding out the machine's limits takes longer than predicting a row.
        threads = self._limits().cores if features.shape[0] > FEW_ROWS else 1
        return self.result_.model.predict(features, threads)

    def _deployment_limits(self) -> DeploymentLimits:
        limits = {"max_model_mb": self.max_model_mb, "max_predict_ms": self.max_predict_ms}
        checked = (math.inf if v is None else _positive(n, v) for n, v in limits.items())
        return DeploymentLimits(*checked)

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
            keep_rows=bool(self.keep_rows),
        )


def _positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} is {value!r}; give a positive number")
    return float(value)
