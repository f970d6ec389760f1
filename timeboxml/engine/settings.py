"""All that the engine is told about a fit, beside the problem."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable

from timeboxml.options import DEFAULT_STRATEGY, as_parameter
from timeboxml.privacy import FEWEST_SHARING
from timeboxml.runtime.limits import Limits

if TYPE_CHECKING:
    from timeboxml.engine.answer import Answer
    from timeboxml.search.proposer import Candidate


@dataclass(frozen=True)
class Settings:
    """A field that is named like one of `FitSpec` gets its value from there."""

    limits: Limits
    strategy: str = DEFAULT_STRATEGY
    #: Rows that must still be predicted within the budget.
    predict_rows: int = 0
    max_trials: int | None = None
    #: Whether the search ends before the deadline, once more trials are not expected to pay.
    stops_when_done: bool = False
    #: Whether Ctrl-C ends the search with the best model so far, instead of raising.
    keep_on_interrupt: bool = False
    grammar: str | None = None
    components: Mapping[str, type] = field(default_factory=dict)
    plain_evolution: bool = False
    #: The user's own estimators, by the names of their families.
    extra_models: Mapping[str, Any] = field(default_factory=dict)
    #: A `distributed.Client`, whose workers then run the trials.
    cluster: Any = None
    #: What the final blend may take: saved, and to predict a single row.
    blend_bytes: float = math.inf
    blend_row_seconds: float = math.inf
    #: For a warm start: the candidates that `auto` tries before its own.
    first_candidates: tuple[Candidate, ...] = ()
    #: For a refit: the only candidates to fit, and their weights in the earlier blend.
    members: Mapping[Candidate, float] = field(default_factory=dict)
    #: For a refit in time order whose members fit into the time: the seconds that each may take.
    member_seconds: Mapping[Candidate, float] = field(default_factory=dict)
    #: For a refit: whether the rows drifted in the earlier search.
    has_drifted: bool = False
    #: Whether the model may store training rows, and statistics of fewer than five.
    keep_rows: bool = False
    #: Whether to drop members whose time to predict far exceeds their gain.
    weighs_speed: bool = False
    #: Whether the caller will look into the members' fold models.
    wants_fold_models: bool = False
    #: Spells an option in a message, as the user's entry point takes it.
    spell: Callable[..., str] = as_parameter
    #: Is given each interim answer, for anytime scoring.
    on_answer: Callable[[Answer], None] | None = None

    @property
    def fewest_rows(self) -> int:
        """The fewest training rows of which a model may store a statistic."""
        return 1 if self.keep_rows else FEWEST_SHARING

    @property
    def limits_blend(self) -> bool:
        return math.isfinite(min(self.blend_bytes, self.blend_row_seconds))
