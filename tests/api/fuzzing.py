"""The checks behind fuzzing: no 500, no reply outside the schema, no NaN, no hang."""

import json
import signal
import subprocess
import sys
import tempfile
import traceback
from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from jsonschema import Draft202012Validator

from estimand.app import create_app
from tests.api.extreme_requests import for_each_request
from tests.support import call

HANG_SECONDS = 30
CHECKS = (
    "not_a_server_error",
    "status_code_conformance",
    "content_type_conformance",
    "response_schema_conformance",
    "unsupported_method",
)


@dataclass
class Tally:
    statuses: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=dict)
    """The shortest request found for each kind of fault."""


@cache
def openapi_document():
    return create_app().openapi()


@cache
def validator(reference):
    return Draft202012Validator({"$ref": reference, "components": openapi_document()["components"]})


def check_reply(path, status, reply):
    (content,) = openapi_document()["paths"][path]["post"]["responses"][str(status)][
        "content"
    ].values()
    validator(content["schema"]["$ref"]).validate(reply)


def fuzz_extremes(count, seed):
    tally = Tally()

    def send(request):
        signal.setitimer(signal.ITIMER_VIRTUAL, HANG_SECONDS)
        try:
            status, reply = call(*request)
            check_reply(request[0], status, reply)
            tally.statuses[status] += 1
        except Exception as error:
            kind, shown = _kind(error), f"{request[0]} {json.dumps(request[1])}"
            if kind not in tally.faults:
                print(f"found: {kind}", flush=True)
            tally.faults[kind] = min(tally.faults.get(kind, shown), shown, key=len)
            tally.statuses["fault"] += 1
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)

    previous = signal.signal(signal.SIGVTALRM, _hang)
    try:
        for_each_request(send, count, seed)
    finally:
        signal.signal(signal.SIGVTALRM, previous)
    return tally


def fuzz_spec(url, examples, seed):
    """Run Schemathesis, with `examples` requests for each operation."""
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json"]
    command += ["--checks", ",".join(CHECKS), "--phases", "examples,fuzzing", "--no-shrink"]
    command += ["--max-examples", str(examples), "--seed", str(seed), "--no-color"]
    command += ["--generation-database", "none", "--suppress-health-check", "all"]
    with tempfile.TemporaryDirectory() as scratch:
        return subprocess.run(command, capture_output=True, text=True, cwd=scratch)


def _hang(*_):
    raise TimeoutError(f"no answer in {HANG_SECONDS} s of processor time")


def _kind(error):
    if hasattr(error, "json_path"):
        return f"outside the schema at {error.json_path}: {error.message[-100:]}"
    frames = traceback.extract_tb(error.__traceback__)
    ours = [frame for frame in frames if "/service/" in frame.filename] or frames
    return f"{type(error).__name__} at {ours[-1].filename}:{ours[-1].lineno}"
