"""The files under deploy/ and the workflow, as far as they can be checked without running."""

import json
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from itertools import combinations

import kubernetes_validate
import pytest
import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.plugins import register_default_plugins
from grafana_foundation_sdk.models.dashboard import Dashboard

from tests.support.brokers import KAFKA_IMAGE
from tests.support.prometheus import DEPLOY, dashboards, read_yaml

WORKFLOW = DEPLOY.parent / ".github" / "workflows" / "containers.yml"
SERVICES = read_yaml("compose.yaml")["services"]


def run(*command, fails=False, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


def tool(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def test_prometheus_accepts_its_config_and_the_alerts_pass_their_tests():
    run("promtool", "check", "config", DEPLOY / "prometheus" / "prometheus.yml")
    run("promtool", "test", "rules", DEPLOY / "prometheus" / "rules_test.yml")


def test_each_alert_has_a_test_in_which_it_fires_and_a_runbook_entry():
    (group,) = read_yaml("prometheus/rules.yml")["groups"]
    links = {r["alert"]: r["annotations"]["runbook"] for r in group["rules"] if "alert" in r}
    tests = read_yaml("prometheus/rules_test.yml")["tests"]
    fired = {c["alertname"] for test in tests for c in test["alert_rule_test"] if c["exp_alerts"]}
    entries = re.findall(
        r"^## (Streamgrad\w+)", (DEPLOY.parent / "docs/guides/runbook.md").read_text(), re.M
    )
    assert set(links) == fired
    assert links == {alert: f"docs/guides/runbook.md#{alert.lower()}" for alert in entries}


def test_prometheus_looks_for_the_services_that_have_metrics():
    (job,) = read_yaml("prometheus/prometheus.yml")["scrape_configs"]
    (wanted,) = job["dns_sd_configs"]
    flags = re.compile(rf"host 0.0.0.0 --(metrics-)?port {wanted['port']}")
    assert set(wanted["names"]) == {
        n for n, s in SERVICES.items() if flags.search(s.get("command", ""))
    }


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_panels_have_a_unit_a_reading_a_place_and_the_selected_pipeline(dashboard):
    assert [v["name"] for v in dashboard["templating"]["list"]] == ["datasource", "pipeline"]
    for panel in dashboard["panels"]:
        assert panel["description"] and panel["fieldConfig"]["defaults"]["unit"]
        for target in panel["targets"]:
            assert not re.search(r'streamgrad_\w+\b(?!{pipeline="\$pipeline")', target["expr"])
    for one, other in combinations(dashboard["panels"], 2):
        a, b = one["gridPos"], other["gridPos"]
        assert one["id"] != other["id"]
        assert any(
            a[at] + a[size] <= b[at] or b[at] + b[size] <= a[at] for at, size in ("xw", "yh")
        )


def unknown_to_grafana(ours, theirs, path=""):
    """What the SDK's models dropped or changed as they read it."""
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key, value in ours.items():
            yield from unknown_to_grafana(value, theirs.get(key), f"{path}.{key}")
    elif isinstance(ours, list) and isinstance(theirs, list) and len(ours) == len(theirs):
        for pair in zip(ours, theirs, strict=True):
            yield from unknown_to_grafana(*pair, f"{path}[]")
    elif ours != theirs:
        yield path


@pytest.mark.parametrize("dashboard", dashboards(), ids=lambda dashboard: dashboard["uid"])
def test_dashboards_pass_through_grafanas_own_models_unchanged(dashboard):
    def faults(given):
        read = json.loads(JSONEncoder().encode(Dashboard.from_json(given)))
        return set(unknown_to_grafana(given, read))

    register_default_plugins()
    assert faults(dashboard) == set()
    wrong = dashboard | {"panels": [dashboard["panels"][0] | {"options": {"legnd": 1}}]}
    assert faults(wrong) == {".panels[].options.legnd"}


@pytest.mark.parametrize(
    ("schema", "path"), [("compose-spec", DEPLOY / "compose.yaml"), ("github-workflows", WORKFLOW)]
)
def test_files_fit_their_published_schemas(schema, path):
    run(sys.executable, "-m", "check_jsonschema", f"--builtin-schema={schema}", path)


def test_compose_opens_only_loopback_ports_and_mounts_files_that_exist():
    ports = [port for service in SERVICES.values() for port in service.get("ports", ())]
    assert ports and all(port.startswith("127.0.0.1:") for port in ports)
    mounts = [v.split(":")[0] for service in SERVICES.values() for v in service.get("volumes", ())]
    assert all((DEPLOY / mount).exists() for mount in mounts if mount.startswith("."))
    assert SERVICES["kafka"]["image"] == KAFKA_IMAGE


def test_compose_accepts_its_file_but_only_with_a_password():
    command = (tool("docker-compose"), "-f", DEPLOY / "compose.yaml", "config", "--quiet")
    run(*command, env=os.environ | {"GRAFANA_PASSWORD": "chosen"})
    assert "choose a password" in run(
        *command, env=os.environ | {"GRAFANA_PASSWORD": ""}, fails=True
    )


def test_the_workflow_passes_actionlint():
    run(tool("actionlint"), WORKFLOW)


def test_the_manifests_build_and_fit_the_kubernetes_schemas(tmp_path):
    root = shutil.copytree(DEPLOY, tmp_path / "deploy") / "kustomization.yaml"
    root.write_text(root.read_text().replace("# - kubernetes/", "- kubernetes/"))
    built = list(yaml.safe_load_all(run(tool("kustomize"), "build", root.parent)))
    (scaler,) = [manifest for manifest in built if manifest["kind"] == "ScaledObject"]
    built.remove(scaler)  # KEDA's own kind
    for manifest in built:
        kubernetes_validate.validate(manifest, "1.33", strict=True)
    pods = {
        m["metadata"]["name"]: m["spec"]["template"] for m in built if m["kind"] == "Deployment"
    }
    assert scaler["spec"]["scaleTargetRef"]["name"] in pods
    for pod in pods.values():
        (container,) = pod["spec"]["containers"]
        assert container["image"] == f"streamgrad:{version('streamgrad')}"
        assert container["resources"]["limits"] and container["readinessProbe"]
