import json
import subprocess
import sys
from pathlib import Path

import pytest

from estimand.api.endpoints import PATHS, families
from tests.api.fuzzing import check_reply, openapi_document, validator
from tests.support import ok

DOCUMENT = openapi_document()
SCHEMAS = DOCUMENT["components"]["schemas"]


def content(path):
    return DOCUMENT["paths"][path]["post"]["requestBody"]["content"]["application/json"]


def test_the_checked_in_document_is_current():
    saved = Path(__file__).parents[2] / "openapi" / "openapi.json"
    assert json.loads(saved.read_text("utf-8")) == DOCUMENT, "run `estimand openapi`"


def test_every_schema_and_field_is_described():
    bare = [name for name, schema in SCHEMAS.items() if not schema.get("description")]
    bare += [
        f"{name}.{field}"
        for name, schema in SCHEMAS.items()
        for field, details in schema.get("properties", {}).items()
        # Pydantic leaves out a field's description where its schema has the very same.
        if not details.get("description") and "$ref" not in details
    ]
    assert bare == []


def test_every_operation_is_described():
    operations = [each for path in DOCUMENT["paths"].values() for each in path.values()]
    assert [each["operationId"] for each in operations if not each.get("description")] == []


def test_operation_ids_are_distinct():
    ids = [each["operationId"] for path in DOCUMENT["paths"].values() for each in path.values()]
    assert len(set(ids)) == len(ids)


@pytest.mark.parametrize(
    ("path", "name"), [(path, name) for path in PATHS for name in content(path)["examples"]]
)
def test_each_example_and_its_answer_fit_the_document(path, name):
    body = content(path)["examples"][name]["value"]
    validator(content(path)["schema"]["$ref"]).validate(body)
    reply = ok(path, body)
    check_reply(path, 200, reply)
    assert '"error"' not in json.dumps(reply)


def test_the_catalogue_fits_the_document():
    answer = DOCUMENT["paths"]["/v1/families"]["get"]["responses"]["200"]["content"]
    validator(answer["application/json"]["schema"]["$ref"]).validate(json.loads(families().body))


def test_a_choice_of_a_number_or_a_column_is_still_checked():
    request = validator(content("/v1/mle")["schema"]["$ref"])
    choices = {True: [2, [2, None]], False: ["2", ["2"], {}]}
    for is_valid, values in choices.items():
        for trials in values:
            assert request.is_valid({"family": "binomial", "trials": trials}) == is_valid, trials


def test_the_operations_load_nothing_of_the_server():
    program = "import sys, estimand.api.operations; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"fastapi", "starlette", "uvicorn", "estimand.runtime"}.isdisjoint(loaded)
