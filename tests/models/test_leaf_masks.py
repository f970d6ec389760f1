import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from timeboxml.models.leaf_masks import LeafMasks
from timeboxml.models.trees import LEAST_MASKED_ROWS, Trees

VALUES = np.array([-np.inf, -1, 0, 0.5, 2, np.inf, np.nan], np.float32)


def random_trees(random, count, most_splits, outputs):
    counts = np.append(random.integers(most_splits + 1, size=count * outputs - 1), most_splits)
    children = []
    for splits in counts:
        free, own = [], np.empty((splits, 2), int)
        for split in range(splits):
            if split:
                own[free.pop(random.integers(len(free)))] = split
            free += [(split, 0), (split, 1)]
        for place, leaf in zip(free, random.permutation(splits + 1)):
            own[place] = splits + leaf
        children.append(own)
    total = counts.sum()
    return Trees(
        np.array([0, 0, 2, 3]),
        np.array([False, True, False, True]),
        counts.astype(np.uint8),
        random.integers(4, size=total),
        random.choice(VALUES[:-1], total),
        *np.vstack(children).T.astype(np.uint8),
        random.normal(size=(total + len(counts), 1)).astype(np.float32),
        random.normal(size=outputs),
    )


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 99),
    st.sampled_from([1, 40]),
    st.sampled_from([0, 1, 7, 8, 15, 31, 32, 63, 64]),
    st.sampled_from([1, 3]),
)
def test_masks_reach_the_leaves_that_a_walk_does(seed, count, most_splits, outputs):
    random = np.random.default_rng(seed)
    trees = random_trees(random, count, most_splits, outputs)
    X = random.choice(VALUES, (2 * LEAST_MASKED_ROWS + 9, 4))
    *_, walked = trees.running_sums(X)
    assert LeafMasks.pay_for(trees) == (0 < most_splits < 64)
    np.testing.assert_allclose(trees.predict(X), walked, atol=1e-10)
