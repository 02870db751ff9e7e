from pathlib import Path

import kubernetes_validate
import pytest
import yaml

from estimand.runtime.settings import Settings

FOLDER = Path(__file__).parents[2] / "deploy/kubernetes"
MANIFESTS = {path.stem: yaml.safe_load(path.read_text()) for path in FOLDER.glob("*.yaml")}
VERSION = "1.34"


@pytest.mark.parametrize("name", sorted(MANIFESTS))
def test_a_manifest_fits_the_api_schema(name):
    kubernetes_validate.validate(MANIFESTS[name], VERSION, strict=True)
    misspelt = MANIFESTS[name] | {"spec": MANIFESTS[name]["spec"] | {"replica": 1}}
    with pytest.raises(kubernetes_validate.ValidationError):
        kubernetes_validate.validate(misspelt, VERSION, strict=True)


def test_the_manifests_agree_with_each_other_and_with_the_settings():
    template = MANIFESTS["deployment"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    flags = {v["name"].removeprefix("ESTIMAND_").lower(): v["value"] for v in container["env"]}
    settings = Settings(**flags)
    waits = ("drain", "stall", "queue", "deadline")
    longest_shutdown = sum(getattr(settings, f"{wait}_seconds") for wait in waits)
    assert template["spec"]["terminationGracePeriodSeconds"] > longest_shutdown
    assert container["ports"] == [{"name": "http", "containerPort": settings.port}]
    assert MANIFESTS["service"]["spec"]["selector"] == template["metadata"]["labels"]
