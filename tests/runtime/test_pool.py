import os
import signal
import time

import numpy as np
import psutil
import pytest
import worker_jobs
from support import wait_for

from timeboxml import AutoClassifier
from timeboxml.runtime.clock import Deadline
from timeboxml.runtime.forking import ForkServer
from timeboxml.runtime.jobs import Job, Status
from timeboxml.runtime.limits import Limits
from timeboxml.runtime.pool import WorkerPool


@pytest.fixture
def pool():
    with WorkerPool(Limits(2, psutil.Process().memory_info().rss + 2**29), ForkServer()) as pool:
        pool.share(np.arange(1_000_000))
        yield pool


@pytest.mark.parametrize(
    ("job", "status"),
    [
        (Job(worker_jobs.spin, time_limit=0.2), Status.TIMEOUT),
        (Job(worker_jobs.eat), Status.MEMORY),
        (Job(worker_jobs.fail), Status.ERROR),
        (Job(worker_jobs.die), Status.ERROR),
        (Job(worker_jobs.unpicklable), Status.ERROR),
    ],
)
def test_failure_is_an_outcome_and_the_pool_goes_on(pool, job, status):
    outcomes = pool.run([job, *[Job(worker_jobs.total)] * 3], Deadline.after(60))
    assert [o.status for o in outcomes] == [status, Status.OK, Status.OK, Status.OK]
    assert outcomes[-1].value == 499_999_500_000


def test_the_deadline_ends_running_and_waiting_jobs(pool):
    pool.await_workers(Deadline.after(60))
    outcomes = pool.run([Job(worker_jobs.spin)] * 3, Deadline.after(0.2))
    assert [o.detail for o in outcomes] == ["stopped for the deadline"] * 2 + ["never started"]


def test_address_space_is_not_memory(pool):
    assert pool.run([Job(worker_jobs.reserve)], Deadline.after(60))[0].ok


def test_a_killed_fork_server_is_replaced(pool):
    pool.await_workers(Deadline.after(60))
    os.killpg(pool._server.pid, signal.SIGKILL)
    time.sleep(0.2)
    pool.run([Job(worker_jobs.total)] * 2, Deadline.after(60))
    assert pool.run([Job(worker_jobs.total)], Deadline.after(60))[0].ok


def test_workers_end_with_the_pool():
    with WorkerPool(Limits(2, 2**34), ForkServer()) as pool:
        pool.share(None)
        pool.await_workers(Deadline.after(60))
        workers = psutil.Process(pool._server.pid).children()
    assert len(workers) == 2
    wait_for(lambda: all(not w.is_running() or w.status() == "zombie" for w in workers), 10)


@pytest.mark.parametrize("preload", [["sklearn.impute"], ["sklearn.impute", "pandas"]])
def test_workers_start_with_pandas_only_when_it_is_asked_for(preload):
    with WorkerPool(Limits(1, 2**33), ForkServer(preload)) as pool:
        pool.share(None)
        [outcome] = pool.run([Job(worker_jobs.is_imported, ("pandas",))], Deadline.after(60))
    assert outcome.value == ("pandas" in preload)


def test_a_fit_that_refuses_its_table_leaves_no_fork_server():
    before = set(psutil.Process().children())
    with pytest.raises(ValueError, match="one per row"):
        AutoClassifier(time_budget=30).fit(np.zeros((30, 2)), np.arange(20) % 2)
    assert set(psutil.Process().children()) <= before
