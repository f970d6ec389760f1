"""How an option of a fit is declared: its check, its flag and its help."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Callable

from timeboxml.fitting.threshold_rule import RULES, ThresholdRule
from timeboxml.options import MOST_SPLITS

SEEDS = 2**31


@dataclass(frozen=True)
class Values:
    """The values that an option takes, in Python and on the command line."""

    #: The values' type, as the API reference names it.
    type: str = ""
    #: What a right value is, as an error message names it.
    wanted: str = ""
    holds: Callable[[Any], bool] = lambda value: True
    #: Reads the text after the flag, or raises `ValueError`. A flag without a text has `bool`.
    parse: Callable[[str], Any] = str
    #: If the flag may be repeated, this joins its values into one.
    collect: Callable[[list[Any]], Any] | None = None


@dataclass(frozen=True)
class Option:
    values: Values
    help: str
    #: The flag of the commands, followed by the placeholder of its value.
    flag: str = ""
    #: The key in the info of `Entry`.
    key: str = ""
    #: Whether the estimators take it as a parameter.
    parameter: bool = True
    #: Whether a refit keeps the value that the earlier fit resolved, unless another is given.
    carried: bool = False


def option(values: Values, help: str, default: Any = None, **uses: Any) -> Any:
    """Declare a field of `FitSpec`. `uses` are the other fields of `Option`."""
    return field(default=default, metadata={"option": Option(values, help, **uses)})


def _named_value(text: str, holds: Callable[[str, str], object]) -> tuple[str, str]:
    name, _, value = text.rpartition("=")
    if not name or not holds(name, value):
        raise ValueError(text)
    return name, value


def _sign(text: str) -> tuple[str, int]:
    name, sign = _named_value(text, lambda _, sign: sign.strip() in ("1", "+1", "-1"))
    return name, int(sign)


def _table_time(text: str) -> tuple[str, str | None]:
    table, column = _named_value(text, lambda _, column: column)
    return table, None if column == "none" else column


def _seed(text: str) -> int:
    if not 0 <= int(text) < SEEDS:
        raise ValueError(text)
    return int(text)


def _horizon(text: str) -> float | str:
    try:
        return float(text)
    except ValueError:
        return text


def one_of(*names: str) -> Values:
    listed = ", ".join(f'"{name}"' for name in names)
    return Values(f"{{{listed}}}", f"one of {', '.join(names)}", names.__contains__, str.lower)


POSITIVE = Values(
    "float",
    "a positive number",
    lambda value: isinstance(value, Real) and 0 < float(value) < math.inf,
    float,
)
COUNT = Values(
    "int",
    "a positive whole number",
    lambda value: isinstance(value, Integral) and int(value) > 0,
    int,
)
CORES = Values(
    "int",
    "a number of cores, or -1 for all",
    lambda value: isinstance(value, Integral) and value != 0,
    int,
)
SEED = Values("int, RandomState or None", f"a whole number from 0 to {SEEDS - 1}", parse=_seed)
SWITCH = Values("bool", parse=bool)
PATH = Values("str or path")
COLUMN = Values("str")
COLUMNS = Values("list of str", collect=tuple)
TIME_ORDER = Values(
    "bool or str",
    "one column's name; a year is joined by the month, week or day beside it",
    lambda value: not isinstance(value, (list, tuple)),
    parse=lambda text: text != "none" and text,
)
SERIES = Values("str, list of str, or False", collect=lambda names: names != ["none"] and names)
HORIZON = Values("float, str or timedelta", parse=_horizon)
FOLDS = Values(
    "int, splitter or list of index pairs",
    f"from 2 to {MOST_SPLITS} folds",
    lambda value: not isinstance(value, Integral) or 2 <= int(value) <= MOST_SPLITS,
    int,
)
THRESHOLD = Values("float, list or str", RULES, lambda value: bool(ThresholdRule.of(value)))
SIGNS = Values("mapping", "a column with 1 or -1", parse=_sign, collect=dict)
TYPES = Values(
    "mapping",
    "a dictionary of names and types",
    lambda value: isinstance(value, Mapping),
    lambda text: _named_value(text, lambda _, kind: kind),
    dict,
)
RELATIONS = Values(
    "list of str",
    'a list of texts such as "orders.customer_id -> customers.customer_id"',
    lambda value: isinstance(value, (str, list, tuple)) and all(isinstance(v, str) for v in value),
    collect=list,
)
TABLE_TIMES = Values(
    "mapping",
    "a dictionary with a column's name, or None, for each table",
    lambda value: (
        isinstance(value, Mapping) and all(v is None or isinstance(v, str) for v in value.values())
    ),
    _table_time,
    dict,
)
ESTIMATORS = Values(
    "mapping",
    'a mapping of names, such as {"name": estimator}',
    lambda value: isinstance(value, Mapping) and all(isinstance(name, str) for name in value),
    lambda text: _named_value(text, lambda name, place: name.isidentifier() and ":" in place),
    dict,
)
CLIENT = Values(
    "dask.distributed.Client", "a dask.distributed.Client", lambda value: hasattr(value, "scatter")
)
