"""The models that the replay chooses among, by the list that a table gets."""

from __future__ import annotations

POOL = (
    *("quick forest", "extra trees", "extra trees on 8 columns", "extra trees on pairs"),
    *("small boosting", "boosting on arithmetic", "slow small boosting", "large boosting"),
    *("boosting on pairs", "boosting on group statistics", "large boosting on group statistics"),
    *("boosting on subsets", "linear", "linear on one-hot pairs", "linear on ranks"),
    *("process on arithmetic", "deep process", "piecewise-linear process", "sharp network"),
    *("network with SOAP", "smooth network with SOAP", "small network"),
    *("network on group statistics", "network on arithmetic", "gated network"),
)
WIDE_POOL = (
    *POOL,
    *("extra trees on 20 columns", "kernel on 20 columns", "wide boosting", "kernel"),
    *("boosting on 20 columns", "process on 20 columns", "random forest", "local kernel"),
    *("neighbours on 20 columns", "network on 20 columns", "network"),
)
LONG_POOL = (
    *("quick forest", "fast boosting", "network with SOAP", "linear", "small boosting"),
    *("large boosting on group statistics", "boosting on pairs", "smooth network with SOAP"),
    *("linear on one-hot pairs", "smooth extra trees", "boosting on arithmetic"),
    *("large boosting", "deep process on numbers", "random boosting", "gated network with SOAP"),
)
#: The first pays for the scores of the strings, which the later ones then share.
TEXT_POOL = (
    *("boosting on string scores", "linear on n-grams", "linear on words", "naive Bayes on words"),
    *("linear on string scores", "small boosting", "extra trees on string scores"),
    *("sharp network on string scores", "network on string scores", "kernel on string scores"),
    *("process on string scores", "piecewise-linear process on string scores"),
    *("random boosting on string scores", "slow boosting on string scores"),
    *("boosting on string scores and pairs", "light linear on n-grams", "stiff linear on n-grams"),
    *("linear on n-grams and one-hot pairs", "boosting on target means"),
)
