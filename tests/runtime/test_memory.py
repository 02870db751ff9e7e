"""How the container's memory is found and divided."""

import math

import pytest

from estimand.runtime.cores import memory_limit
from estimand.runtime.memory import worker_share

GIGABYTE = 2**30


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        ("0::/", {"memory.max": "1073741824\n"}, GIGABYTE),
        ("0::/", {"memory.max": "max\n"}, math.inf),
        ("0::/pod/app", {"pod/memory.max": "500", "pod/app/memory.max": "900"}, 500),
        ("4:memory:/app\n1:cpu:/", {"memory/memory.limit_in_bytes": "700"}, 700),
        ("", {}, math.inf),
    ],
)
def test_the_tightest_limit_is_found(tmp_path, membership, files, limit):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert memory_limit(tmp_path, tmp_path / "membership") == limit


@pytest.mark.parametrize(("container", "workers"), [(1, 2), (8, 2), (64, 32)])
def test_all_the_workers_at_their_caps_fit_beside_a_full_queue(container, workers):
    queue, idle = GIGABYTE // 4, 150e6
    total = workers * worker_share(container * GIGABYTE, queue, workers) + queue + idle
    assert 0.8 * container * GIGABYTE < total < container * GIGABYTE
