"""What a model is called where people read it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from timeboxml.models.family import ModelFamily
from timeboxml.models.target_form import LAG_BASELINES, TargetForm

#: The name under which strategy `voting` records a vote of its three members.
VOTE = "vote"
_LEARNER_ROLES = ("classifier", "regressor")


def _built_in(name: str) -> ModelFamily | None:
    # Imported late, so that importing the estimators does not import every learner.
    from timeboxml.models.registry import FAMILIES, TIME_FAMILIES
    from timeboxml.models.vote_members import BOOSTING

    return {**FAMILIES, **TIME_FAMILIES, BOOSTING.name: BOOSTING}.get(name)


def family_name(family: str, settings: Mapping[str, Any]) -> str:
    """Return the label of the family, or of a pipeline's learner. A user's model keeps its name."""
    name, label = family, "vote of three tree models" if family == VOTE else family
    for word in str(settings.get("phenotype", "")).split():
        role, _, learner = word.partition(":")
        if role in _LEARNER_ROLES:
            name, label = learner, learner.replace("_", " ")
            break
    return known.label if (known := _built_in(name)) else label


def model_name(family: str, settings: Mapping[str, Any]) -> str:
    from timeboxml.preprocessing.feature_sets import FeatureSet

    inputs = FeatureSet.of(settings).labels
    variants = known.variants if (known := _built_in(family)) else {}
    inputs += [phrase for name, phrase in variants.items() if settings.get(name)]
    form = {
        field.name: settings[field.name] for field in fields(TargetForm) if field.name in settings
    }
    target = TargetForm(**form)
    name = family_name(family, settings)
    if settings.get("distilled"):
        return f"{name} distilled from a blend"
    # These two families have no learner, and only continue their baseline.
    if family == "decomposition" and target.baseline:
        return f"{target.baseline_name.removeprefix('the ')} only"
    if family == "statistical" and target.baseline in LAG_BASELINES:
        return f"forecast by {LAG_BASELINES[target.baseline]}"
    inputs = ["past values", *inputs] if target.lags else inputs
    return ", ".join([f"{name} on {' and '.join(inputs)}" if inputs else name, *target.phrases()])
