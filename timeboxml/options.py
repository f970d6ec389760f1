"""Names and defaults that the command line, the harness and the engine share."""

STRATEGIES = ("auto", "voting", "dsge")
DEFAULT_STRATEGY = "auto"
CHALLENGE_CORES = 2
CHALLENGE_MEMORY_GB = 8.0
#: Seconds for a fit that is told no budget.
DEFAULT_FIT_BUDGET = 60.0
#: Whose rule ranks equal scores.
TIES = ("codabench", "codalab")
DEFAULT_TIES = "codabench"
#: The entrants that `init` can write. The first is our own.
TEMPLATES = ("timeboxml", "sklearn", "lightgbm", "flaml", "autogluon")
#: The forms in which the entry can answer an ingestion program that gives it no info.
OUTPUTS = ("auto", "labels", "probabilities")
