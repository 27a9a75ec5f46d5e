"""The memory limit, read from cgroup files that the tests write."""

import os

import pytest

from sklearn_exprbm._engine.cpu import memory

pytestmark = pytest.mark.skipif(not hasattr(os, "sysconf"), reason="It has no cgroups")

V1_UNLIMITED = 9223372036854771712


@pytest.mark.parametrize(
    ("own_cgroups", "files", "expected"),
    [
        pytest.param(
            "0::/slurm/job_7/step_0/task_0\n",
            {
                "slurm/memory.max": 9000,
                "slurm/job_7/memory.max": 4000,
                "slurm/job_7/step_0/task_0/memory.max": "max",
                "slurm/job_8/memory.max": 1000,
            },
            4000,
            id="v2, on an ancestor",
        ),
        pytest.param(
            "0::/user.slice/a:b.scope\n",
            {"user.slice/memory.max": 9000, "user.slice/a:b.scope/memory.max": 5000},
            5000,
            id="v2, on its own cgroup",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/\n",
            {
                "memory/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/slurm/job_7/memory.limit_in_bytes": 3000,
                "memory/slurm/job_7/step_0/memory.limit_in_bytes": V1_UNLIMITED,
                "memory/other/memory.limit_in_bytes": 1000,
            },
            3000,
            id="v1, on an ancestor",
        ),
        pytest.param(
            "4:memory:/docker/abc\n",
            {"memory/memory.limit_in_bytes": 2000},
            2000,
            id="v1, in a container that is told the host's path",
        ),
        pytest.param(None, {"memory.max": 6000}, 6000, id="without /proc"),
        pytest.param("0::/a\n", {"a/memory.max": "max"}, None, id="no limit"),
    ],
)
def test_the_lowest_limit_above_the_process_counts(
    own_cgroups, files, expected, tmp_path, monkeypatch
):
    for name, limit in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    if own_cgroups:
        (tmp_path / "own").write_text(own_cgroups)
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    monkeypatch.setattr(memory, "_OWN_CGROUPS", tmp_path / "own")
    physical = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    assert memory._memory_limit.__wrapped__() == (expected or physical)


def test_a_refusal_names_the_need_the_limit_and_the_cure(monkeypatch):
    monkeypatch.setattr(memory, "_memory_limit", lambda: 2e9)
    memory.check_memory(2e9, "The table", "Cut it.")
    message = r"^The table needs 2\.5 GB, and there are 2\.0 GB\. Cut it\.$"
    with pytest.raises(MemoryError, match=message):
        memory.check_memory(2.5e9, "The table", "Cut it.")
