"""One core and one thread for whatever is timed, and another core for its client."""

import os
import platform
import re
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path

from tests.harness import serve

CLIENT_CORE, TIMED_CORE = min(os.sched_getaffinity(0)), max(os.sched_getaffinity(0))

WITHOUT_AVX512 = {
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
    "OPENBLAS_CORETYPE": "Haswell",
}

_ONE_THREAD = ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS")
_PACKAGES = "estimand numpy scipy fastapi statsmodels scikit-learn nutpie pymc numpyro jax arviz"


def confine():
    """Hold this process, and those that it starts, to the timed core and default BLAS kernels."""
    for name in ("OPENBLAS_L2_SIZE", *WITHOUT_AVX512):
        os.environ.pop(name, None)
    os.environ.update(dict.fromkeys(_ONE_THREAD, "1"))
    os.sched_setaffinity(0, {TIMED_CORE})


@contextmanager
def as_client():
    """Leave the timed core to a server."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {CLIENT_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def our_server(env=None):
    with as_client(), serve(core=TIMED_CORE, env=env) as server:
        yield server


def has_avx512():
    return "avx512f" in Path("/proc/cpuinfo").read_text()


def describe():
    named = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in _PACKAGES.split())
    return (
        f"One core of {os.cpu_count()}: {named[1] if named else platform.machine()}, "
        f"{'with' if has_avx512() else 'without'} AVX-512; load average {os.getloadavg()[0]:.1f} "
        f"at the start. Python {platform.python_version()}, {versions}."
    )
