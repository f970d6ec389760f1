"""What a model is called where people read it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_FAMILIES = {
    "lightgbm": "gradient boosting (LightGBM)",
    "hist_boosting": "gradient boosting (scikit-learn)",
    "boosting": "gradient boosting",
    "extra_trees": "extra trees",
    "random_forest": "random forest",
    "linear": "linear model",
    "kernel_ridge": "kernel ridge",
    "gaussian_process": "Gaussian process",
    "neighbours": "nearest neighbours",
    "network": "neural network",
    "naive_bayes": "naive Bayes",
    "seasonal_naive": "seasonal-naive forecast",
    "decomposition": "constant",
    "vote": "vote of three tree models",
}
_FEATURE_SETS = {
    "target": "categories as target means",
    "pairs": "pairs of categories",
    "one_hot": "one-hot pairs of categories",
    "quantile": "ranks",
}
_STRINGS = {"scores": "scores of strings", "ngrams": "n-grams", "words": "words"}
_WITHOUT = {"proxies": "no proxy of time", "drift": "no drifting column"}
_LEARNER_ROLES = ("classifier", "regressor")


def family_name(family: str, settings: Mapping[str, Any]) -> str:
    """The family in words. A user's model keeps its name, and a pipeline goes by its learner."""
    for word in str(settings.get("phenotype", "")).split():
        role, _, learner = word.partition(":")
        if role in _LEARNER_ROLES:
            return _FAMILIES.get(learner, learner.replace("_", " "))
    return _FAMILIES.get(family, family)


def model_name(family: str, settings: Mapping[str, Any]) -> str:
    inputs = [_FEATURE_SETS[settings["view"]]] if settings.get("view") in _FEATURE_SETS else []
    inputs += [_STRINGS[settings["strings"]]] if settings.get("strings") in _STRINGS else []
    inputs += ["sentence embeddings"] if settings.get("embeddings") else []
    inputs += [f"the best {settings['keep']} columns"] if "keep" in settings else []
    inputs += ["arithmetic of columns"] if "derived" in settings else []
    inputs += ["group statistics"] if "grouped" in settings else []
    inputs += ["target means of column subsets"] if "subsets" in settings else []
    inputs += ["piecewise-linear features"] if settings.get("pieces") else []
    inputs += ["a hidden layer"] if settings.get("pieces") and settings.get("units") else []
    inputs += ["principal components"] if "components" in settings else []
    inputs += ["the target's logarithm"] if settings.get("log_target") else []
    inputs += ["recent rows above all"] if settings.get("half_life") else []
    inputs += ["earlier targets"] if settings.get("history") else []
    inputs += [_WITHOUT[settings["without"]]] if settings.get("without") in _WITHOUT else []
    if form := settings.get("baseline"):
        parts = ["level", *(part for part in ("trend", "seasons") if settings.get(part))]
        inputs += [f"a baseline ({form}: {', '.join(parts)})"]
    name = family_name(family, settings)
    if settings.get("distilled"):
        return f"{name} distilled from a blend"
    return f"{name} on {' and '.join(inputs)}" if inputs else name
