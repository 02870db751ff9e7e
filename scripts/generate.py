"""Rewrite every generated file: `python -m scripts.generate`."""

from pathlib import Path

from estimand.cli import write_openapi
from scripts.families_page import PAGE, page

if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
    write_openapi(Path(__file__).parents[1] / "openapi/openapi.json")
