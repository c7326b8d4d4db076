"""Resource limits from Linux control groups."""

import os
from pathlib import Path

import pytest

from firth.utils import resources


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_file(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode())
    return path


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        (
            "0::/slurm/job_7/step_0\n",
            {"slurm/job_7/cpu.max": "100000 100000", "slurm/job_7/memory.max": "5000", "slurm/cpu.max": "max 100000"}
            | {"slurm/job_7/step_0/memory.max": "max"},
        ),
        (
            "4:cpu,cpuacct:/docker/a\n3:memory:/docker/a\n",
            {
                "cpu/cpu.cfs_quota_us": "50000",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/memory.limit_in_bytes": "5000",
            },
        ),
        (
            "4:cpu,cpuacct:/job\n3:memory:/job\n",
            {
                "cpu/cpu.cfs_quota_us": "-1",
                "cpu/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "5000",
            }
            | {"cpu/job/cpu.cfs_quota_us": "100000", "cpu/job/cpu.cfs_period_us": "100000"},
        ),
    ],
)
def test_cgroups_limit_core_count_and_memory(monkeypatch, membership, files):
    for name, content in files.items():
        write_file(f"cgroup/{name}", content)
    monkeypatch.setattr(resources, "_CGROUP", Path("cgroup"))
    monkeypatch.setattr(resources, "_MEMBERSHIP", write_file("membership", membership))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    assert (resources.get_core_count(), resources.get_memory_limit()) == (1, 5000)
