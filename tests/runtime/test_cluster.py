"""A real Dask cluster of two worker processes on this machine."""

import os
import signal

import numpy as np
import pytest
from sklearn.base import clone
from support import toy

from timeboxml import AutoClassifier, InputError
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.cluster import ClusterExecutor
from timeboxml.runtime.journal import Journal

pytestmark = [pytest.mark.filterwarnings("ignore"), pytest.mark.usefixtures("one_fold")]


def test_a_cluster_gives_the_local_result_and_a_lost_worker_costs_only_its_trials(
    cluster, monkeypatch
):
    X, y = toy(200)
    local, remote = (
        AutoClassifier(max_trials=5, n_jobs=1, executor=given).fit(X, y)
        for given in (None, cluster)
    )
    np.testing.assert_allclose(remote.predict_proba(X), local.predict_proba(X), atol=1e-9)
    with (
        pytest.raises(InputError, match="install this timeboxml on each"),
        ClusterExecutor(cluster, "absent") as executor,
    ):
        executor.share(None)
        executor.await_workers(Deadline.after(60))
    victims, log = list(cluster.run(os.getpid).values())[:1], Journal.trial

    def kill_one(journal, **fields):
        log(journal, **fields)
        while victims:
            os.kill(victims.pop(), signal.SIGKILL)

    monkeypatch.setattr(Journal, "trial", kill_one)
    model = clone(AutoClassifier(max_trials=9, executor=cluster)).fit(X, y)
    assert (model.history_["status"] == "ok").sum() >= 8 and model.score(X, y) > 0.9
