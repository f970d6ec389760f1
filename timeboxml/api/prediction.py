"""Loading an estimator and predicting with it, without importing scikit-learn.

That import takes several times as long as predicting a few rows. The public estimators inherit
from these classes and from scikit-learn's, and the commands that only predict use these alone.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Callable, ClassVar, TypeVar

import numpy as np
import pandas as pd

from timeboxml.api.inspection import Inspection, Unavailable, needed
from timeboxml.arrays import Array, Matrix
from timeboxml.ensemble.fitted_model import FEW_ROWS, import_compiled_code
from timeboxml.errors import InputError, error_at, warn_caller
from timeboxml.fitting.frames import EncodedRows, checked_table, encode_rows
from timeboxml.fitting.spec import PARAMETERS, FitSpec
from timeboxml.fitting.stored_options import SavedEstimator, forget_imports, storable
from timeboxml.inspection.intervals import Intervals
from timeboxml.persistence.earlier_estimators import with_result, with_spec
from timeboxml.persistence.models import load_model, saved_versions
from timeboxml.runtime.process_state import kept_warning_filters

if TYPE_CHECKING:
    from timeboxml.preparation.classes import Classes

Self = TypeVar("Self", bound="FittedEstimator")
Classifier = TypeVar("Classifier", bound="FittedClassifier")


class FittedEstimator(Inspection):
    """A fit's result, with the parameters and attributes that are saved beside it."""

    _role: ClassVar[str] = ""
    n_jobs: int
    text_model: Any
    classes_: Array
    pos_label_: Any
    threshold: Any
    threshold_: Any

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
            saved._note_versions(Path(path))
            return saved
        if isinstance(saved, SavedEstimator):
            for kind in [cls] if cls._role else cls.__subclasses__():
                if kind._role == saved.role:
                    model = kind.__new__(kind)
                    model._restore({**saved.parameters, **saved.attributes})
                    model._note_versions(Path(path))
                    if text_model:
                        model.result_ = model.result_.with_text_model(str(text_model))
                        model.text_model = model.text_model and str(text_model)
                    return model
        held = getattr(saved, "role", getattr(saved, "_role", "challenge entry"))
        raise error_at(path, None, f"holds a {held}; load it the same way that it was saved")

    def _note_versions(self, path: Path) -> None:
        """Give a model that has no provenance the versions with which its file was saved."""
        if hasattr(self, "result_") and not self.result_.provenance.versions:
            origin = replace(self.result_.provenance, versions=saved_versions(path))
            self.result_ = replace(self.result_, provenance=origin)

    def info(self) -> dict[str, Any]:
        """Tell where the model comes from, as `timeboxml info --json` does.

        An ONNX export has the same as JSON, under the key `timeboxml.info` of its metadata.

        Returns
        -------
        dict
            Plain data: the date, versions, options, score, rows, a digest of the data, each
            column's type and the members. What an earlier release did not record is None.
        """
        from timeboxml.fitting.model_info import model_info  # Late, as predicting does not need it.

        self._check_fitted()
        return model_info(self.result_, getattr(self, "threshold_", None))

    def _restore(self, attributes: dict[str, Any]) -> None:
        # Parameters that are newer than the file get their defaults.
        self.__dict__.update({name: getattr(FitSpec, name) for name in PARAMETERS})
        self.__dict__.update(with_result(attributes))
        if hasattr(self, "result_"):
            self.result_ = with_spec(self.result_, storable({n: vars(self)[n] for n in PARAMETERS}))

    def _show_thresholds(self) -> None:
        thresholds = self.result_.thresholds
        self.threshold_ = thresholds.copy() if self.pos_label_ is None else float(thresholds[0])

    def predict(self, X: Any, *, tables: Any = None) -> Array:
        raise NotImplementedError

    def raw_predict(self, X: Any, *, tables: Any = None) -> Array:
        """Return the model's own output. For two classes it has one column, for the positive."""
        return self._predicted(self._features(self._flat(X, tables)))

    def _flat(self, X: Any, tables: Any) -> Any:
        """Return the rows with the features of their related tables, if the model has any."""
        self._check_fitted()
        if not (related := self.result_.inputs.related) or isinstance(X, EncodedRows):
            if tables is not None:
                raise InputError("the model was fitted without tables; leave them out")
            return X
        # Late, since most models have no related tables.
        from timeboxml.fitting.related_tables import TableReading, flattened

        main = checked_table(X)
        if tables is None and related.is_flat(getattr(main, "columns", ())):
            return X
        with kept_warning_filters:
            flat, warnings = flattened(related, main, TableReading().for_model(tables, related))
        warn_caller(warnings)
        return flat

    def _features(self, X: Any) -> Matrix:
        self._check_fitted()
        with kept_warning_filters:
            features = encode_rows(self.result_.inputs, X, type(self).__name__)
        if self.result_.findings and not isinstance(X, EncodedRows):
            warn_caller(self.result_.findings.time_warnings(features))
        return features

    def _predicted(self, features: Matrix) -> Array:
        return self.result_.model.predict(features, self._threads(features))

    def _threads(self, features: Matrix) -> int:
        # Finding out the machine's limits takes longer than predicting a row.
        if features.shape[0] <= FEW_ROWS:
            return 1
        from timeboxml.fitting.source import limits_of

        import_compiled_code()
        return limits_of(FitSpec(n_jobs=self.n_jobs)).cores


class FittedClassifier(FittedEstimator):
    """Predicts probabilities and labels."""

    _role = "classifier"

    def predict_proba(self, X: Any, *, tables: Any = None) -> Array:
        """Predict calibrated probabilities.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`. A frame's are matched by name.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            One column per class, or for multilabel per label.
        """
        return self._as_given(self.raw_predict(X, tables=tables))

    def predict(self, X: Any, *, tables: Any = None) -> Array:
        """Predict the labels that `threshold_` gives, which need not be the likeliest.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`. A frame's are matched by name.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_labels) for multilabel
        """
        return self._classes.decide(self.predict_proba(X, tables=tables), self.threshold_)

    def set_threshold(self: Classifier, threshold: Any) -> Classifier:
        """Set `threshold_`, or choose it from the validation rows. Nothing is trained.

        It also sets the parameter `threshold`, so a refit chooses by the same rule.

        Parameters
        ----------
        threshold : float, list or str
            A probability, or one for each class or label. For two classes or for several labels
            also "precision:0.8", "recall:0.9", or "costs:fp=1,fn=10" for the costs of a false
            positive and a false negative.

        Returns
        -------
        self
        """
        warn_caller(self._apply_threshold(threshold, "threshold"))
        return self

    def _apply_threshold(self, rule: Any, name: str) -> Sequence[str]:
        """Set the thresholds by this rule, and return warnings. Messages call the rule `name`."""
        # Late, as predicting rarely needs it.
        from timeboxml.fitting.decision import with_threshold

        self._check_fitted()
        self.result_, warnings = with_threshold(self.result_, rule, name)
        self.threshold = rule
        self._show_thresholds()
        return warnings

    @property
    def thresholds_(self) -> pd.DataFrame:
        """By threshold: the share of validation rows that it flags, its precision and recall."""
        classes, curves = self._classes, self.result_.threshold_curves
        if not curves:
            raise Unavailable("only a validated fit of two classes or of labels has thresholds_")
        tables = [
            pd.DataFrame(
                {
                    "threshold": curve.thresholds,
                    "flagged": curve.flagged / curve.flagged[0],
                    "precision": curve.precision,
                    "recall": curve.recall,
                }
            )
            for curve in curves
        ]
        if not classes.multilabel:
            return tables[0]
        return pd.concat(tables, keys=classes.outputs, names=["label", None])

    @property
    def _thresholds(self) -> Array:
        """`threshold_`, checked, with a number for each output."""
        classes = self._classes
        return np.resize(classes.checked_thresholds(self.threshold_), len(classes.outputs))

    @property
    def _classes(self) -> Classes:
        self._check_fitted()
        return needed(self.result_.classes, "classes")

    def _as_given(self, prediction: Array) -> Array:
        return self._classes.probabilities(prediction)

    def _outputs(self) -> list[Any]:
        return self._classes.outputs

    def _explained_outputs(self, features: Matrix) -> Array:
        if self.pos_label_ is not None:
            return super()._explained_outputs(features)
        return np.asarray((self._predicted(features) / self._thresholds).argmax(axis=1))


class FittedRegressor(FittedEstimator):
    """Predicts values, intervals and quantiles."""

    _role = "regressor"

    def predict(self, X: Any, *, tables: Any = None) -> Array:
        """Predict the target.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`. A frame's are matched by name.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_targets) for several
        """
        return self._as_given(self.raw_predict(X, tables=tables))

    def predict_interval(self, X: Any, coverage: float = 0.9, *, tables: Any = None) -> Array:
        """Predict conformal intervals, which are wider where the out-of-fold errors were larger.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`. A frame's are matched by name.
        coverage : float, default=0.9
            The share of true values that lie inside their interval.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, n_targets, 2) for several targets
            The low and the high end.
        """
        return self._spread(self._flat(X, tables), partial(Intervals.around, coverage=coverage))

    def predict_quantiles(
        self, X: Any, quantiles: Any = (0.1, 0.5, 0.9), *, tables: Any = None
    ) -> Array:
        """Predict quantiles of the target, from the same errors as the intervals. None cross.

        Parameters
        ----------
        X : frame, array or sparse matrix
            Rows with the columns of `fit`. A frame's are matched by name.
        quantiles : list of float, default=(0.1, 0.5, 0.9)
            For each, the share of true values that lie below it.
        tables : mapping of frames, optional
            The related tables of `fit`, with their rows up to these cut-offs.

        Returns
        -------
        ndarray of shape (n_rows, n_quantiles), or (n_rows, n_targets, n_quantiles)
        """
        levels = np.atleast_1d(quantiles)
        numeric = levels.ndim == 1 and levels.dtype.kind == "f" and len(levels)
        if not numeric or not ((levels > 0) & (levels < 1)).all():
            remedy = "give shares between 0 and 1, such as [0.1, 0.5, 0.9]"
            raise InputError(f"quantiles is {quantiles!r}; {remedy}")
        return self._spread(self._flat(X, tables), partial(Intervals.quantiles, levels=levels))

    def _spread(self, X: Any, values: Callable[..., Array]) -> Array:
        each = [needed(one.intervals, "intervals") for one in self._found("intervals").by_target]
        features = self._features(X)
        prediction, threads = self._predicted(features), self._threads(features)
        found = self.result_.spread(each, features, prediction, values, threads)
        return found if len(each) > 1 else found[:, 0]
