"""The `estimand` command."""

import argparse
import gc
import json
import math
import os
import signal
import sys
from importlib.metadata import version
from pathlib import Path

import uvicorn
from pydantic import ValidationError

from estimand.runtime import logs
from estimand.runtime.settings import PREFIX, Settings

_THREAD_VARIABLES = (
    "OPENBLAS_NUM_THREADS",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
# More than a hundred waiting requests hold. At Python's own 700 the collector walks them again and
# again, for a tenth of the listener's time.
_OBJECTS_A_COLLECTION = 20_000


def main() -> None:
    # BLAS reads these when NumPy loads, which is why the commands import the service late.
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES, "1"))
    parser = _parser()
    if os.name != "posix":
        parser.exit(2, "estimand: the service needs Linux; on Windows, use WSL or the container\n")
    flags = vars(parser.parse_args())
    if flags.pop("command") == "openapi":
        write_openapi(flags["output"])
        return
    try:
        settings = Settings(**flags)
    except ValidationError as error:
        parser.exit(2, _explain(error))
    serve(settings)


def serve(settings: Settings) -> None:
    # Uvicorn raises the signal again once it has drained, and that is a clean exit.
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: sys.exit(0))
    logs.configure(settings.log_level)
    # What is imported lives for ever, so the collector need never look at it.
    gc.disable()
    from estimand.app import create_app
    from estimand.runtime.connection import Connection, reporting_answers
    from estimand.runtime.memory import keep_freed_memory

    keep_freed_memory(megabytes=8)
    config = uvicorn.Config(
        reporting_answers(create_app(settings, stopping=lambda: server.should_exit)),
        host=settings.host,
        port=settings.port,
        workers=1,
        http=Connection,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=settings.keep_alive_seconds,
        timeout_lame_duck=settings.drain_seconds,
        timeout_graceful_shutdown=math.ceil(
            settings.stall_seconds + settings.queue_seconds + settings.deadline_seconds
        ),
    )
    server: uvicorn.Server = uvicorn.Server(config)
    gc.freeze()
    gc.set_threshold(_OBJECTS_A_COLLECTION)
    gc.enable()
    server.run()


def write_openapi(output: Path) -> None:
    from estimand.app import create_app

    output.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(create_app().openapi(), indent=2, ensure_ascii=False)
    output.write_text(text + "\n", encoding="utf-8")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="estimand", description="Maximum-likelihood, MAP and Bayesian estimates over HTTP."
    )
    parser.add_argument("--version", action="version", version=version("estimand"))
    commands = parser.add_subparsers(dest="command", required=True)

    serving = commands.add_parser(
        "serve",
        help="run the service",
        description=f"Each flag overrides a variable: --port is {PREFIX}PORT.",
        argument_default=argparse.SUPPRESS,
    )
    limits = serving.add_argument_group("limits on one request")
    for name, field in Settings.model_fields.items():
        shown = f"(default: {field.default})" if isinstance(field.default, int | str) else ""
        group = serving if field.description else limits
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, metavar="VALUE", help=f"{field.description or ''} {shown}")

    writing = commands.add_parser("openapi", help="write the OpenAPI document")
    writing.add_argument(
        "output",
        nargs="?",
        type=Path,
        default=Path("openapi/openapi.json"),
        help="where to write it (default: %(default)s)",
    )
    return parser


def _explain(error: ValidationError) -> str:
    """Each bad setting by name, and never by value: it may be a key."""
    lines = []
    for fault in error.errors():
        name = f"{PREFIX}{fault['loc'][0]}: ".upper() if fault["loc"] else ""
        lines.append(f"estimand: {name}{fault['msg'].removeprefix('Value error, ')}\n")
    return "".join(lines)
