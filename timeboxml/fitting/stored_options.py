"""Options in a saved model: plain data that cannot make a later fit run code or write files."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta
from itertools import product
from numbers import Real
from typing import Any

import numpy as np

from timeboxml.errors import InputError
from timeboxml.tags import tagged

#: The options that say where a fit writes its trials, and where it sends its data.
_DESTINATIONS = ("checkpoint", "executor")


@tagged("saved_estimator")
@dataclass(frozen=True)
class SavedEstimator:
    #: "classifier" or "regressor".
    role: str
    parameters: dict[str, Any]
    attributes: dict[str, Any]

    def __post_init__(self) -> None:
        # This runs on saving and on loading, whether or not pickles are allowed.
        _forget_destinations(self.parameters)
        _forget_destinations(self.attributes)


@tagged("left_out")
@dataclass(frozen=True)
class LeftOut:
    """A parameter that is code, such as a scorer. Predicting does not need it."""

    description: str


def storable(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return the options as plain data, so that none of them makes a model file need a pickle."""
    return {name: None if name in _DESTINATIONS else _as_data(options[name]) for name in options}


def _as_data(value: Any) -> Any:
    if isinstance(value, (timedelta, np.timedelta64)):  # A horizon, which may also be text.
        return f"{np.timedelta64(value) / np.timedelta64(1, 'D')} days"
    if value is None or isinstance(value, (str, Real, np.generic, LeftOut)):
        return value
    if isinstance(value, np.ndarray) and value.dtype.kind == "f":  # Thresholds.
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, np.random.RandomState):
        return None
    if isinstance(value, type):
        return f"{value.__module__}:{value.__qualname__}"
    if isinstance(value, Mapping):
        return {key: _as_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        items = type(value)(map(_as_data, value))
        return LeftOut("list") if any(isinstance(item, LeftOut) for item in items) else items
    return LeftOut(type(value).__name__)


def require_whole(parameters: Mapping[str, Any]) -> None:
    """Raise if a loaded model lacks an option that a fit needs."""
    if isinstance(parameters.get("text_model"), LeftOut):
        cause = "the model's file names a text encoder that is not on this machine"
        raise InputError(f"{cause}; give text_model again, to load or to set_params")
    for name, value in parameters.items():
        if any(
            isinstance(v, LeftOut) for v in (value.values() if isinstance(value, dict) else [value])
        ):
            raise InputError(
                f"{name} is code, which a model file does not hold; give it again with set_params"
            )


def forget_imports(saved: object) -> None:
    """Remove the options by which a later fit would import, download or write what a file names."""
    from timeboxml.preprocessing.schema.encoder_files import needs_no_download

    holders = [getattr(saved, part, {}) for part in ("__dict__", "parameters", "attributes")]
    for holder, name in product(holders, ("components", "extra_models")):
        if given := holder.get(name):
            names = given if isinstance(given, dict) else [name]
            holder[name] = dict.fromkeys(names, LeftOut("estimator"))
    for holder in holders:
        _forget_destinations(holder)
        name = holder.get("text_model")
        if name and not (isinstance(name, str) and needs_no_download(name)):
            holder["text_model"] = LeftOut("text encoder")


def _forget_destinations(values: dict[str, Any]) -> None:
    values.update({name: None for name in _DESTINATIONS if name in values})
