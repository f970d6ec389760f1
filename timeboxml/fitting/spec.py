"""The specification of a fit, in which every option is declared once.

The estimators' parameters, the commands' flags, the keys of `Entry` and the API reference are made
from these declarations. This module imports no library, so that `--help` is instant.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from timeboxml.errors import InputError
from timeboxml.fitting import option as takes
from timeboxml.fitting.option import Option, Values, option
from timeboxml.options import CHALLENGE_CORES, DEFAULT_FIT_BUDGET, DEFAULT_STRATEGY, STRATEGIES
from timeboxml.tags import tagged


@tagged("fit_spec")
@dataclass(frozen=True)
class FitSpec:
    """What to learn, and within which limits. None leaves a choice to the fit.

    A `FitResult` holds it with those choices filled in. An option reaches the preparation or the
    engine through the field of the same name in `Request` or in `Settings`.
    """

    time_budget: float | None = option(
        takes.POSITIVE,
        "Seconds for the whole fit. By default a fit takes at most 60, and ends sooner once more "
        "trials are not expected to pay. If the trials are counted, the default is no limit.",
        flag="--budget SECONDS",
        key="time_budget",
    )
    strategy: str = option(
        takes.one_of(*STRATEGIES),
        "How to search.",
        DEFAULT_STRATEGY,
        flag=f"--strategy {'|'.join(STRATEGIES)}",
        key="strategy",
    )
    metric: Any = option(
        Values("str or scorer"),
        '"auc", "logloss", "f1", "rmse", "mae", "rmsle", "mape", "poisson", "pinball:0.9", a '
        "challenge metric or any scikit-learn scorer. The default is AUC for two classes, log loss "
        "for more, and R² for regression.",
        flag="--metric NAME",
        key="metric",
    )
    time_order: Any = option(
        takes.TIME_ORDER,
        "The column that orders the rows in time. By default a date column or index is taken "
        "that is sorted, or that identifies the rows with their series. In "
        "Python, True says that the rows are in order as given, and False that there is no order.",
        flag="--time-order COL|none",
        key="is_chronological_order",
        carried=True,
    )
    series: Any = option(
        takes.SERIES,
        "The columns that name each row's store, product or station. By default they "
        "are inferred where a key and the time identify each row.",
        flag="--series COL|none",
        carried=True,
    )
    horizon: Any = option(
        takes.HORIZON,
        'How far ahead the model will predict, such as "8 steps", "6 weeks" or "24 hours". A bare '
        "number counts days, or the unit of a numeric time column, but steps if it is shorter than "
        "one step. Validation then uses windows of that length. With related tables it is the "
        "time that a target covers after its cut-off.",
        flag="--horizon LENGTH",
    )
    past_only: Any = option(
        Values("str or list of str", collect=list),
        "The columns that are not known ahead, such as the day's visitors. Only their earlier "
        "values are read, in validation too, and rows to predict need not have them.",
        flag="--past-only COL",
        carried=True,
    )
    cv: Any = option(
        takes.FOLDS,
        "Your own validation. A number gives so many folds, or rolling origins in time order. "
        "The final model learns from the validation rows too.",
        flag="--cv N",
        key="cv",
    )
    monotone: Any = option(
        takes.SIGNS,
        "By column: 1 if the prediction must never fall as that column rises, -1 if it must never "
        "rise. For two classes it holds for the probability of the positive one.",
        flag="--monotone COL=SIGN",
        key="monotone",
    )
    max_trials: int | None = option(
        takes.COUNT,
        "The most candidates to try. Without a time budget, the seed then fixes the result.",
        flag="--max-trials N",
        key="max_trials",
    )
    n_jobs: int = option(
        takes.CORES,
        "The number of cores; -1 means all that this process may use.",
        CHALLENGE_CORES,
        flag="--cores N",
        key="cores",
    )
    memory_gb: float | None = option(
        takes.POSITIVE,
        "The limit for this process and its workers together. The default follows the machine.",
        flag="--memory-gb G",
        key="memory_gb",
    )
    grammar: Any = option(
        takes.PATH, "For dsge: your own BNF grammar.", flag="--grammar FILE", key="grammar"
    )
    components: Any = option(
        takes.ESTIMATORS,
        "For dsge: your own estimator classes, by their names in the grammar.",
        flag="--component NAME=MODULE:CLASS",
        key="components",
    )
    random_state: Any = option(
        takes.SEED, "Seeds the splits and the search.", 0, flag="--seed N", key="seed"
    )
    pos_label: Any = option(
        Values("label"),
        "Of two classes, the one that the metric and the threshold are about. The default is 1, "
        "true or yes, and otherwise the rarer class.",
        flag="--positive LABEL",
        carried=True,
    )
    threshold: Any = option(
        takes.THRESHOLD,
        "The probability over which the positive class is predicted, or how to choose it: "
        '"precision:0.8", "recall:0.9", or "costs:fp=1,fn=10" for the costs of a false positive '
        "and a false negative. The default suits the metric. Without one it is 0.5, unless that "
        "would hardly find a rare class.",
        flag="--threshold RULE",
        carried=True,
    )
    extra_models: Any = option(
        takes.ESTIMATORS,
        "For auto: your own scikit-learn estimators by name, to join the search and the blend. "
        "A costly one, such as an in-context learner, runs once. Each is saved with whatever it "
        "stores, training rows included.",
        flag="--model NAME=MODULE:CLASS",
        key="extra_models",
    )
    checkpoint: Any = option(
        takes.PATH,
        "A folder that keeps the trials. A later fit on the same data goes on from them. A model's "
        "file does not keep this option.",
        flag="--checkpoint DIR",
    )
    warm_start: bool = option(
        takes.SWITCH,
        "Let each fit go on from the one before, with its budget as further time. The trials are "
        "kept in `checkpoint`, or else in a temporary folder while the estimator lives. Without "
        "them, or on other rows, the search starts from the earlier members.",
        False,
    )
    executor: Any = option(
        takes.CLIENT, "Runs the trials on its workers, which need this release of timeboxml."
    )
    column_types: Any = option(
        takes.TYPES,
        'Overrules what a column is taken for: "number", "category", "boolean", "date", "time", '
        '"text", "tags" or "ignore". "number ,", "number .", "date dmy" and "date mdy" also say '
        "how it is spelt.",
        flag="--type COL=TYPE",
        carried=True,
    )
    max_model_mb: float | None = option(
        takes.POSITIVE, "A limit on the size of the saved file.", flag="--max-model-mb MB"
    )
    max_predict_ms: float | None = option(
        takes.POSITIVE,
        "A limit on the time to predict a single row on this machine.",
        flag="--max-predict-ms MS",
    )
    keep_rows: bool = option(
        takes.SWITCH,
        "Let the saved model reveal training rows, for more accuracy. It may then have statistics "
        "of single rows, exact kernels and nearest neighbours, a lookup of repeated rows, and the "
        "out-of-fold predictions.",
        False,
        flag="--keep-rows",
    )
    text_model: Any = option(
        takes.PATH,
        "A pretrained sentence encoder for text columns: a folder, or a Hugging Face name such as "
        "Xenova/all-MiniLM-L6-v2, which is downloaded. It needs the extra `text`.",
        flag="--text-model NAME_OR_DIR",
    )
    relations: Any = option(
        takes.RELATIONS,
        'How related tables are joined, each as "orders.customer_id -> customers.customer_id". The '
        "table of the rows to predict is named main. By default they are inferred, and shown.",
        flag="--relation CHILD.COL->PARENT.KEY",
    )
    table_times: Any = option(
        takes.TABLE_TIMES,
        "By related table: the column that tells when a row became known, or none. A row of main "
        "sees only rows from before its time. By default it is inferred where it is clear.",
        flag="--table-time TABLE=COL|none",
    )
    verbose: bool = option(
        takes.SWITCH, "Show the search as it goes, in a terminal or a notebook.", False
    )

    # The estimators learn the following from their class, or from the arguments of their methods.
    task: str | None = option(
        takes.one_of("classification", "regression"),
        "By default it is inferred from the target.",
        flag="--task classification|regression",
        parameter=False,
        carried=True,
    )
    target: tuple[Any, ...] | None = option(
        takes.COLUMNS,
        "The column to predict. A fit takes several numeric ones.",
        flag="--target COL",
        parameter=False,
        carried=True,
    )
    group: str | None = option(
        takes.COLUMN,
        "Rows that share a value of this column, such as a patient's, validate together.",
        flag="--group COL",
        parameter=False,
        carried=True,
    )
    weight: str | None = option(
        takes.COLUMN,
        "The column of sample weights.",
        flag="--weight COL",
        parameter=False,
        carried=True,
    )
    force: bool = option(
        takes.SWITCH,
        "Refit even on far fewer rows than the model learned from.",
        False,
        flag="--force",
        parameter=False,
    )
    repeatable: bool = option(
        takes.SWITCH,
        "Refit without a clock, however long it takes, so that the same search and the same rows "
        "always give the same model.",
        False,
        flag="--repeatable",
        parameter=False,
    )
    plain_evolution: bool = option(
        takes.SWITCH,
        "Run dsge as published, without short cuts.",
        False,
        flag="--plain-evolution",
        key="plain_evolution",
        parameter=False,
    )
    transformer: Any = option(
        Values("transformer"),
        "A scikit-learn transformer whose output is added to the columns.",
        key="transformer",
        parameter=False,
    )
    #: Whether the rows came with groups and with weights, by a column or otherwise.
    grouped: bool = False
    weighted: bool = False
    #: Whether only the predictions count, as in a contest. No time then goes into the review, and
    #: no member is dropped for being slow.
    for_contest: bool = False
    #: The number of rows that must also be predicted within the budget.
    predict_rows: int = 0

    @property
    def seconds(self) -> float:
        """The time budget, which is infinite if only the number of trials is limited."""
        if self.repeatable:
            return math.inf
        return float(self.time_budget or (math.inf if self.max_trials else DEFAULT_FIT_BUDGET))

    def check(self) -> None:
        """Raise `InputError` for a wrong value, or for options that exclude each other."""
        for name, declared in OPTIONS.items():
            value, values = getattr(self, name), declared.values
            is_unset = value is None and getattr(FitSpec, name) is None
            if not is_unset and not values.holds(value):
                raise InputError(f"{name} is {value!r}; give {values.wanted}")
        if self.strategy != "dsge" and (self.grammar or self.components or self.plain_evolution):
            raise InputError("a grammar and its options are for the strategy dsge; choose it")
        if self.strategy != "auto" and self.extra_models:
            remedy = "choose it, or for dsge name the model as a component of a grammar"
            raise InputError(f"your own models join the strategy auto; {remedy}")
        if self.strategy != "auto" and self.text_model:
            raise InputError("only the strategy auto uses a text encoder; choose it, or give none")
        constrained = isinstance(self.monotone, Mapping) and any(self.monotone.values())
        if constrained and (self.strategy != "auto" or self.extra_models):
            cause = "only the strategy auto's own models keep monotone constraints"
            raise InputError(f"{cause}; choose it, and leave out any models of your own")

    def carried_from(self, earlier: FitSpec) -> FitSpec:
        """Return the specification of a refit, with the earlier fit's choices where it has none."""
        unset = [name for name in OPTIONS if OPTIONS[name].carried and getattr(self, name) is None]
        return replace(self, **{name: getattr(earlier, name) for name in unset})

    def shared_with(self, other: Any) -> dict[str, Any]:
        """Return the options that are set, and for which the dataclass `other` has a field."""
        names = (field.name for field in fields(other))
        return {name: value for name in names if (value := vars(self).get(name)) is not None}


OPTIONS: dict[str, Option] = {
    field.name: field.metadata["option"] for field in fields(FitSpec) if field.metadata
}
PARAMETERS = tuple(name for name, declared in OPTIONS.items() if declared.parameter)


def flag_of(name: str) -> str:
    return OPTIONS[name].flag.split()[0]
