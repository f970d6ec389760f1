"""How many rows must share a value before a model or a report may show it."""

#: A level, word or tag of fewer rows may be one person's.
FEWEST_SHARING = 5
