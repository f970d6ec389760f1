import pytest
from support import write_files

from timeboxml.runtime.journal import Account
from timeboxml.runtime.limits import Limits, granted_limits, usable_cpus

VERSION_2 = {
    "proc/self/cgroup": "0::/job/step\n",
    "sys/fs/cgroup/job/cpu.max": "150000 100000\n",
    "sys/fs/cgroup/job/memory.max": "2000000\n",
    "sys/fs/cgroup/job/step/cpu.max": "max 100000\n",
    "sys/fs/cgroup/job/step/memory.max": "max\n",
}
VERSION_1 = {
    "proc/self/cgroup": "3:cpu,cpuacct:/docker/x\n2:memory:/docker/x\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000\n",
    "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000\n",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": "2000000\n",
}
THROTTLED = {
    **VERSION_2,
    "sys/fs/cgroup/job/memory.max": "9000000\n",
    "sys/fs/cgroup/job/memory.high": "max\n",
    "sys/fs/cgroup/job/step/memory.high": "2000000\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2, THROTTLED])
def test_a_container_binds_before_the_host(tmp_path, files):
    assert granted_limits(96, 500, write_files(tmp_path, files)) == Limits(1, 2_000_000)


def test_without_a_container_the_option_and_the_affinity_bind(tmp_path):
    assert granted_limits(10_000, 0.5, tmp_path) == Limits(len(usable_cpus()), 2**29)


def test_phases_add_up_even_if_the_run_is_killed_inside_one():
    events = [
        ("begin", 1, "fit", 0),
        ("begin", 2, "search", 0),
        ("end", 5, "search", 3),
        ("begin", 6, "refit", 0),
    ]
    account = Account(
        0, [{"kind": k, "at": at, "fields": {"name": n, "seconds": s}} for k, at, n, s in events]
    )
    assert account.close(10) == {"start": 1, "search": 3, "refit": 4, "fit": 2}
