"""Clients generated from the checked-in document type-check, and work against a real server."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CLIENTS = Path(__file__).parent / "clients"
DOCUMENT = Path(__file__).parents[2] / "openapi" / "openapi.json"
EXPECTED = {
    "estimate": pytest.approx(2 / 5),
    "posterior": [2 + 3, 2 + 4],
    "refusal": ["invalid_request", "/observations/1"],
}


def run(folder, *command):
    # The Python generator looks for ruff on the path.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_python(server, tmp_path):
    shutil.copy(CLIENTS / "use_client.py", tmp_path)
    generate = ["generate", "--path", DOCUMENT, "--meta", "none", "--fail-on-warning"]
    run(tmp_path, sys.executable, "-m", "openapi_python_client", *generate)
    # This one module is the generator's own, the same for any document, and has faults of its own.
    (tmp_path / "mypy.ini").write_text(
        "[mypy]\n[mypy-estimand_client.client]\nignore_errors = True"
    )
    run(tmp_path, sys.executable, "-m", "mypy", "--strict", "use_client.py")
    assert json.loads(run(tmp_path, sys.executable, "use_client.py", server)) == EXPECTED


@pytest.mark.skipif(
    not (shutil.which("node") and (CLIENTS / "node_modules").is_dir()),
    reason="needs Node.js and `npm ci --prefix tests/api/clients`",
)
def test_typescript(server, tmp_path):
    for name in ("use_client.ts", "package.json"):
        shutil.copy(CLIENTS / name, tmp_path)
    (tmp_path / "node_modules").symlink_to(CLIENTS / "node_modules")
    tools = CLIENTS / "node_modules" / ".bin"
    run(tmp_path, tools / "openapi-typescript", DOCUMENT, "--output", "estimand.d.ts")
    options = ["--strict", "--target", "es2022", "--module", "nodenext"]
    run(tmp_path, tools / "tsc", *options, "use_client.ts")
    assert json.loads(run(tmp_path, "node", "use_client.js", server)) == EXPECTED
