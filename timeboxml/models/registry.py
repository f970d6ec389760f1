"""The families that a portfolio may name."""

from __future__ import annotations

from timeboxml.models.forests import EXTRA_TREES, RANDOM_FOREST
from timeboxml.models.gaussian_process import GAUSSIAN_PROCESS
from timeboxml.models.hist_boosting import HIST_BOOSTING
from timeboxml.models.kernel_ridge import KERNEL_RIDGE
from timeboxml.models.light_gbm import LIGHTGBM
from timeboxml.models.linear import LINEAR
from timeboxml.models.naive_bayes import NAIVE_BAYES
from timeboxml.models.neighbours import NEIGHBOURS
from timeboxml.models.network import NETWORK

FAMILIES = {
    family.name: family
    for family in (
        LIGHTGBM,
        HIST_BOOSTING,
        EXTRA_TREES,
        RANDOM_FOREST,
        LINEAR,
        KERNEL_RIDGE,
        GAUSSIAN_PROCESS,
        NEIGHBOURS,
        NETWORK,
        NAIVE_BAYES,
    )
}
