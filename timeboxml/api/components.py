"""Pipeline components that the user supplies, as classes or as `module:Class`."""

from __future__ import annotations

import importlib
from collections.abc import Mapping

from timeboxml.errors import InputError, one_line


def import_components(named: Mapping[str, type | str]) -> dict[str, type]:
    return {name: _component(name, given) for name, given in named.items()}


def _component(name: str, given: type | str) -> type:
    if isinstance(given, str):
        module, _, attribute = given.partition(":")
        try:
            given = getattr(importlib.import_module(module), attribute)
        except (ImportError, AttributeError, ValueError) as error:
            remedy = "write module:Class, with the module on PYTHONPATH or in the submission"
            raise InputError(f"component {name}: {one_line(error)}; {remedy}") from None
    if not isinstance(given, type) or not hasattr(given, "get_params"):
        raise InputError(f"component {name} is no scikit-learn estimator class; give one")
    if given.__module__ == "__main__" or "<locals>" in given.__qualname__:
        raise InputError(f"workers cannot import component {name}; move its class into a module")
    return given
