"""Memory limits, on a made-up tree of control groups."""

import pytest

from subspacemiss._limits import cgroup_limits

V1 = "memory.limit_in_bytes"
TREES = {
    "Slurm, version 2": (
        "0::/slurm/job_7/step_0/task_0",
        {"slurm/job_7/memory.max": 4000, "slurm/job_7/step_0/task_0/memory.max": "max"},
        [4000],
    ),
    "Slurm, version 1": (
        "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/",
        {f"memory/slurm/job_7/{V1}": 4000, f"memory/{V1}": 2**63, f"memory/other/{V1}": 10},
        [4000, 2**63],
    ),
    "container, version 2": ("0::/", {"memory.max": 500}, [500]),
    "container, version 1": ("4:memory:/docker/a:b", {f"memory/{V1}": 500}, [500]),
    "another job's limit": ("0::/slurm/job_7", {"slurm/job_8/memory.max": 10}, []),
}


@pytest.mark.parametrize(("groups", "files", "expected"), TREES.values(), ids=TREES)
def test_every_group_above_the_process_counts(groups, files, expected, tmp_path):
    texts = {f"sys/fs/cgroup/{name}": limit for name, limit in files.items()}
    for name, text in {"proc/self/cgroup": groups, **texts}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    assert cgroup_limits(tmp_path) == expected


def test_a_system_without_control_groups_sets_no_limit(tmp_path):
    assert cgroup_limits(tmp_path) == []
