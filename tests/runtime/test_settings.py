import dataclasses
import math
import os
import re
import subprocess
from pathlib import Path

import pytest
from pydantic import ValidationError

from estimand.core.limits import Limits
from estimand.runtime.cores import cpu_quota
from estimand.runtime.settings import Settings
from tests.harness import ESTIMAND


@pytest.fixture(autouse=True)
def clean_environment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("ESTIMAND_")]:
        monkeypatch.delenv(name)


def test_the_defaults_are_closed_to_the_outside():
    settings = Settings()
    assert (settings.host, settings.cors_origins, settings.limits) == ("127.0.0.1", (), Limits())


def test_a_flag_overrides_a_variable(monkeypatch):
    monkeypatch.setenv("ESTIMAND_PORT", "9001")
    monkeypatch.setenv("ESTIMAND_MAX_DRAWS", "7")
    settings = Settings(port="9002")
    assert (settings.port, settings.limits) == (9002, dataclasses.replace(Limits(), max_draws=7))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("WORKERS", "0"),
        ("DEADLINE_SECONDS", "nan"),
        ("MAX_GROUPS", "-1"),
        ("HOST", ""),
        ("API_KEYS", ""),
        ("API_KEYS", " , "),
        ("API_KEY", "secret"),
    ],
)
def test_a_bad_setting_is_refused(monkeypatch, name, value):
    monkeypatch.setenv(f"ESTIMAND_{name}", value)
    with pytest.raises(ValidationError):
        Settings()


def test_variables_of_other_programs_are_left_alone(monkeypatch):
    for name in ("URL", "SERVICE_HOST", "SERVICE_PORT", "PORT_80_TCP"):
        monkeypatch.setenv(f"ESTIMAND_{name}", "x")
    assert Settings().port == 8000


def test_the_command_names_a_bad_setting_and_shows_no_key():
    env = os.environ | {"ESTIMAND_API_KEY": "hunter2"}
    done = subprocess.run([ESTIMAND, "serve"], env=env, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert done.stderr == "estimand: ESTIMAND_API_KEY is no setting; use ESTIMAND_API_KEYS\n"


def test_the_docs_list_every_setting_with_its_default():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text()
    listed = dict(re.findall(r"^\| `ESTIMAND_(\w+)` \| `?([^|` ]+)", page, re.MULTILINE))
    assert listed.keys() == {name.upper() for name in Settings.model_fields}
    for name, field in Settings.model_fields.items():
        if isinstance(field.default, int | str):
            assert listed[name.upper()].replace(",", "") == str(field.default), name


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 2.5),
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/a/b", {"a/cpu.max": "100000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        ("0::/a/b", {"a/b/cpu.max": "50000 100000"}, 0.5),
        (
            "3:cpu,cpuacct:/docker/abc\n2:cpuset:/",
            {"cpu/cpu.cfs_quota_us": "300000", "cpu/cpu.cfs_period_us": "100000"},
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("", {}, math.inf),
    ],
)
def test_the_tightest_quota_is_found(tmp_path, membership, files, cores):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path, tmp_path / "membership") == cores


@pytest.mark.parametrize(("quota", "workers"), [(0.5, 1), (2.5, 2), (math.inf, 4)])
def test_workers_default_to_the_whole_cores_available(monkeypatch, quota, workers):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2, 3}, raising=False)
    monkeypatch.setattr("estimand.runtime.cores.cpu_quota", lambda *_: quota)
    assert Settings().workers == workers
