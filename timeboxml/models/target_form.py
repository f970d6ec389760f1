"""The form in which a candidate's learner gets the target, whatever its family."""

from __future__ import annotations

from dataclasses import dataclass

#: The learner gets the target's difference from a baseline, or its ratio to that baseline.
ADDITIVE, MULTIPLICATIVE = "additive", "multiplicative"
#: The learner gets the target as it is, and the level of its residuals is added afterwards.
RESIDUAL = "residual"
#: The simple forecasts from which a learner on lags may start, as people read them.
LAG_BASELINES = {
    "last": "the last value",
    "level": "the recent mean",
    "median": "the recent median",
    "season": "the last season",
    "smoothing": "exponential smoothing",
    "theta": "the Theta method",
    "seasonal change": "the last value and its seasonal change",
}


@dataclass(frozen=True)
class TargetForm:
    log_target: bool = False
    #: Whether to train on squared error even where the family has the metric's own loss.
    squared_loss: bool = False
    #: If set, a row's weight halves with every such share of the rows that come after it.
    half_life: float = 0.0
    #: One of the three kinds of baseline above, or "" for none. With lags, see `LAG_BASELINES`.
    baseline: str = ""
    #: Whether the baseline has a trend and seasons, beside its level.
    trend: bool = False
    seasons: bool = False
    #: Whether the learner also gets lags, and a target in the scale of its series.
    lags: bool = False
    #: With lags: whether that scale is the series' level, instead of its usual change.
    relative: bool = False

    @property
    def baseline_name(self) -> str:
        """What a baseline without lags consists of, such as "the trend and seasons"."""
        parts = " and ".join(part for part in ("trend", "seasons") if getattr(self, part))
        kind = "multiplicative " if self.baseline == MULTIPLICATIVE else ""
        return f"the {kind}{parts or 'recent level'}"

    def phrases(self) -> list[str]:
        """Return the remarks that follow the name of a model of this form."""
        removed = f"after removing {self.baseline_name}"
        if self.baseline == RESIDUAL:
            removed = f"with its errors corrected for {self.baseline_name}"
        named = {
            "fitted to the target's logarithm": self.log_target,
            "favouring recent rows": self.half_life,
            removed: self.baseline and not self.lags,
            f"starting from {LAG_BASELINES.get(self.baseline)}": self.lags and self.baseline,
            "relative to each series' level": self.relative,
        }
        return [phrase for phrase, applies in named.items() if applies]
