"""What `helm template` makes of the chart. `./run check containers` gives it to a real cluster."""

import json
import shutil

import pytest
import yaml
from commands import ROOT, run

pytestmark = pytest.mark.skipif(not shutil.which("helm"), reason="helm is not on PATH")


def render(**values):
    command = ["helm", "template", "sparseops", ROOT / "deploy/helm", "--values=-"]
    manifests = yaml.safe_load_all(run(*command, input=json.dumps(values)))
    return {manifest["kind"]: manifest for manifest in manifests if manifest}


def test_the_server_gets_extra_variables():
    secret = {"secretKeyRef": {"name": "mine", "key": "key"}}
    variables = [{"name": "A", "value": "1: {x}\n"}, {"name": "B", "valueFrom": secret}]
    (server,) = render(extraEnv=variables)["StatefulSet"]["spec"]["template"]["spec"]["containers"]
    assert server["env"][1:] == variables
    assert {"--listen=[::]:50051", "--metrics-listen=[::]:9464"} <= set(server["args"])


def test_the_shard_count_lies_in_fields_that_cannot_be_changed():
    three, five = render(shards=3), render(shards=5)
    claims = [chart["StatefulSet"]["spec"]["volumeClaimTemplates"] for chart in (three, five)]
    assert claims[0] != claims[1]
    assert three["ConfigMap"]["immutable"]
    assert not render(persistence={"enabled": False})["ConfigMap"]["immutable"]
