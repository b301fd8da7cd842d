"""Each file of deploy/, checked by its own tool."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from processes import SCRIPTS

DEPLOY = Path(__file__).parents[2] / "deploy"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def test_prometheus_accepts_its_config_and_every_alert_fires_in_a_test(program):
    folder = DEPLOY / "prometheus"
    run(program("promtool"), "check", "config", folder / "prometheus.yml")
    run(program("promtool"), "test", "rules", folder / "alerts_test.yml")
    alerts = re.findall(r"alert: (\w+)", (folder / "alerts.yml").read_text())
    assert alerts == re.findall(r"alertname: (\w+)", (folder / "alerts_test.yml").read_text())


def test_compose_is_valid_and_publishes_on_loopback_only(program):
    config = run(program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config").stdout
    services = yaml.safe_load(config)["services"].values()
    assert {port["host_ip"] for service in services for port in service["ports"]} == {"127.0.0.1"}


def test_the_manifests_build_and_fit_the_schemas(program, tmp_path):
    manifests = tmp_path / "all.yaml"
    manifests.write_text(run(program("kustomize"), "build", DEPLOY / "kubernetes").stdout)
    report = run(sys.executable, "-m", "kubernetes_validate", "--strict", manifests).stdout
    assert report.count("passed") == 5
    objects = {
        (o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(manifests.read_text())
    }
    (container,) = objects["Deployment", "avq"]["spec"]["template"]["spec"]["containers"]
    assert container["lifecycle"]["preStop"]["exec"]["command"][0] == "sleep"
    (metrics,) = objects["Service", "avq-metrics"]["spec"]["ports"]
    assert {"name": metrics["targetPort"], "containerPort": 9464} in container["ports"]


def test_the_systemd_unit_is_valid_and_hardened(program, tmp_path):
    unit = tmp_path / "avq.service"
    unit.write_text((DEPLOY / "avq.service").read_text().replace("/opt/avq/bin", str(SCRIPTS)))
    analyze = program("systemd-analyze")
    assert unit.name not in run(analyze, "verify", unit).stderr  # A wrong key is only a warning.
    run(analyze, "security", "--offline=true", "--threshold=15", unit)


@pytest.mark.parametrize(
    "name", ["Dockerfile", "compose.yaml", "avq.service", "kubernetes/deployment.yaml"]
)
def test_every_variable_is_an_option_of_the_server(name):
    options = set(re.findall(r"--([a-z-]+)", run(SCRIPTS / "avq-serve", "--help").stdout))
    options.add("data")  # Every command reads AVQ_DATA, where `avq download` writes.
    lines = [line.partition("#")[0] for line in (DEPLOY / name).read_text().splitlines()]
    variables = re.findall(r"AVQ_(\w+)", "\n".join(lines))
    assert variables and {variable.lower().replace("_", "-") for variable in variables} <= options
