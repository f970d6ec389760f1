"""A trial that fails in our own code must fail whichever test ran it."""

import pytest
from support import QUICK, script, toy

from timeboxml import AutoClassifier
from timeboxml.engine.failures import TrialFailedWarning

pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.usefixtures("one_fold")
def test_in_this_process_even_if_it_ignores_warnings(monkeypatch):
    monkeypatch.setattr("timeboxml.engine.fold_job.portable_pickle", None)
    with pytest.raises(TrialFailedWarning):
        AutoClassifier(**QUICK).fit(*toy())


def test_in_a_child_process(tmp_path):
    text = """
        import numpy as np, timeboxml.engine.fold_job
        timeboxml.engine.fold_job.portable_pickle = None
        timeboxml.AutoRegressor(max_trials=1, n_jobs=1).fit(np.eye(30), np.arange(30.0))
    """
    with pytest.raises(AssertionError, match="TrialFailedWarning"):
        script(tmp_path, text)
