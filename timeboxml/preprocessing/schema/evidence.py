"""Whether the target differs between groups of rows, for decisions that cells alone cannot make."""

from __future__ import annotations

import numpy as np
import pandas as pd

from timeboxml.arrays import Array

#: A smaller p-value is taken for proof.
SIGNIFICANT = 0.001


def p_value(target: Array, groups: Array, within: Array | None = None) -> float:
    """An F test on the target's ranks: do `groups` differ, inside the coarser ones `within`?"""
    from scipy.special import fdtrc

    ranks = pd.Series(target).rank()

    def residual(labels: Array) -> tuple[float, int]:
        grouped = ranks.groupby(labels)
        return float(((ranks - grouped.transform("mean")) ** 2).sum()), grouped.ngroups

    coarse, few = residual(np.zeros(len(ranks)) if within is None else within)
    fine, many = residual(groups)
    if many in (few, len(ranks)) or coarse <= fine:
        return 1.0
    ratio = (coarse - fine) / (many - few) / max(fine / (len(ranks) - many), 1e-12)
    return float(fdtrc(many - few, len(ranks) - many, ratio))
