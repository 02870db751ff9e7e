"""A built wheel and an install from a git URL each serve and import, outside the checkout.

python -m benchmarks.installs
"""

import math
import re
import subprocess
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.harness import free_port, run_server

CHECKOUT = Path(__file__).resolve().parents[1]
COIN = {"family": "bernoulli", "observations": [1, 0, 0, 0]}
SCRIPT = """
import importlib.util, math, sys
import estimand, pyarrow
assert estimand.__file__.startswith(sys.prefix), estimand.__file__
assert not any(map(importlib.util.find_spec, ("pandas", "polars")))
columns = {"heads": [1, 0, 0, 0, 1, 1], "coin": list("aaaabb")}
for table in (columns, pyarrow.table(columns)):
    result = estimand.mle(table, family="bernoulli", observations="heads", groups="coin")
    assert math.isclose(result.groups["a"].parameters["p"].estimate, 0.25)
    assert "0.25" in str(result)
"""


def uv(*words):
    subprocess.run(["uv", "--quiet", *words], check=True)


def check(name, source):
    uv("venv", name)
    uv("pip", "install", "--python", name, "-c", CHECKOUT / "requirements.txt", source)
    port = free_port()
    command = [f"{name}/bin/estimand", "serve", "--port", port, "--workers", 1]
    with run_server(command, port) as server, server.client() as client:
        fitted = client.post("/v1/mle", COIN).json()["parameters"]
        assert math.isclose(fitted["p"]["estimate"], 0.25)
        for page in ("/", "/docs"):
            response = client.get(page)
            assert response.status == 200, page
            for asset in re.findall(r'(?:src|href)="/?([\w/.-]+)"', response.body.decode()):
                assert client.get(f"/{asset}").status == 200, asset
    subprocess.run([f"{name}/bin/python", "-I", "-W", "error", "-c", SCRIPT], check=True)
    print(f"{name}: serves an estimate, the playground and /docs, and fits from Python")


def main():
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        uv("build", "--wheel", "--out-dir", "dist", CHECKOUT)
        check("wheel", next(Path("dist").glob("*.whl")))
        check("git", f"git+{CHECKOUT.as_uri()}")


if __name__ == "__main__":
    main()
