"""Reads services' endpoints, and runs a real Prometheus with the deployed config."""

import json
import math
import re
import subprocess
import urllib.error
import urllib.parse
import urllib.request
from contextlib import contextmanager
from pathlib import Path

import yaml
from prometheus_client.parser import text_string_to_metric_families

from streamgrad.kafka.broker import free_port
from testbed.pipeline import wait_for

DEPLOY = Path(__file__).parents[2] / "deploy"
SPEED_UP = 30  # of every duration in the rules
_SECONDS = {"m": 60, "h": 3600, "d": 86_400}


def read_yaml(name):
    return yaml.safe_load((DEPLOY / name).read_text())


def dashboards():
    return [json.loads(path.read_text()) for path in sorted(DEPLOY.glob("grafana/dashboards/*"))]


def get(port, path):
    """The status and the text; status 0 if nothing listens."""
    try:
        with urllib.request.urlopen(f"http://127.0.0.1:{port}{path}", timeout=60) as response:
            return response.status, response.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()
    except OSError:
        return 0, ""


def samples(text, name):
    families = text_string_to_metric_families(text)
    return [s for family in families for s in family.samples if s.name == f"streamgrad_{name}"]


def scraped(port, name, label="pipeline"):
    """A metric's values, by one of its labels."""
    return {s.labels[label]: s.value for s in samples(get(port, "/metrics")[1], name)}


class Prometheus:
    def __init__(self, port):
        self.port = port

    def query(self, query):
        encoded = urllib.parse.urlencode({"query": query})
        status, text = get(self.port, f"/api/v1/query?{encoded}")
        assert status == 200, f"{query}: {text}"
        return [(s["metric"], float(s["value"][1])) for s in json.loads(text)["data"]["result"]]

    def check_panels(self, panels, pipeline):
        """That each gets data, with the labels that its legend names."""
        for panel, target in [(each, target) for each in panels for target in each["targets"]]:
            query = target["expr"].replace("$pipeline", pipeline).replace("$__rate_interval", "1m")
            if "vanished" in query:  # none has
                continue
            query = query.removesuffix(" or vector(0)")
            series = wait_for(lambda query=query: self.query(query), 30)
            for labels, value in series:
                assert math.isfinite(value), panel["title"]
                assert set(re.findall(r"{{(\w+)}}", target["legendFormat"])) <= set(labels)

    def fired(self, pipeline):
        """Every alert that has fired so far."""
        query = f'count_over_time(ALERTS{{pipeline="{pipeline}", alertstate="firing"}}[1h])'
        found = self.query(query)
        return {labels["alertname"].removeprefix("Streamgrad") for labels, _ in found}


@contextmanager
def running_prometheus(folder, ports):
    """The deployed config and rules, but with these targets and a faster clock."""
    config = read_yaml("prometheus/prometheus.yml")
    config["global"] = dict.fromkeys(config["global"], "1s")
    (job,) = config["scrape_configs"]
    del job["dns_sd_configs"]
    job["static_configs"] = [{"targets": [f"127.0.0.1:{port}" for port in ports]}]
    (folder / "prometheus.yml").write_text(yaml.safe_dump(config))
    for name in config["rule_files"]:
        rules = (DEPLOY / "prometheus" / name).read_text()
        faster = re.sub(
            r"\b(\d+)([mhd])\b", lambda m: f"{int(m[1]) * _SECONDS[m[2]] // SPEED_UP}s", rules
        )
        (folder / name).write_text(faster)
    port = free_port()
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=tsdb"]
    command += [f"--web.listen-address=127.0.0.1:{port}", "--log.level=warn"]
    with subprocess.Popen(command, cwd=folder) as process:
        try:
            wait_for(lambda: get(port, "/-/ready")[0] == 200)
            yield Prometheus(port)
        finally:
            process.kill()
