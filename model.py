"""The submission. Edit it, try it with `make run`, and zip it with `make submit`."""

from typing import Any

from timeboxml import Entry

STRATEGY = "auto"  # or "voting", or "dsge"
DEFAULT_BUDGET = 60  # seconds per data set, when the ingestion program gives no time_budget
# What predict gives for classes when the ingestion program gives no info: "labels" for a kit that
# scores accuracy, "probabilities" for one that scores AUC, or "auto" to follow the form of y.
OUTPUT = "auto"


class Model:
    """Fits and predicts within the time budget, counted from the moment it is made."""

    def __init__(self, info: "dict[str, Any] | None" = None) -> None:
        self.entry = Entry(info, strategy=STRATEGY, default_budget=DEFAULT_BUDGET, output=OUTPUT)

    def fit(self, X: Any, y: Any) -> "Model":
        self.entry.fit(X, y)
        return self

    def predict(self, X: Any) -> Any:
        return self.entry.predict(X)

    def save(self, path: str = "./") -> None:
        self.entry.save(path)

    def load(self, path: str = "./") -> "Model":
        self.entry.load(path)
        return self


model = Model  # the name that ChaLearn's teaching kits look for
