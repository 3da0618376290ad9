"""The metrics and the example alert rules, as Prometheus reads them."""

import re

import pytest
import yaml

from product import DATA, run

RULES = DATA / "alerts.yaml"


@pytest.fixture
def metrics(daemon, busy):
    return daemon.request("GET", "/metrics").text


def test_promtool_accepts_a_busy_daemons_metrics(metrics):
    assert 'batchd_calls_total{connection="crm"' in metrics
    run("promtool", "check", "metrics", input=metrics)


def test_promtool_accepts_the_rules():
    assert "SUCCESS" in run("promtool", "check", "rules", "--lint-fatal", RULES).stdout


def test_every_series_that_the_rules_select_exists(metrics):
    rules = [rule for group in yaml.safe_load(RULES.read_text())["groups"] for rule in group["rules"]]
    selectors = [found for rule in rules for found in re.findall(r"(batchd_\w+)(?:\{(.*?)\})?", rule["expr"])]
    assert selectors
    for name, label in selectors:
        assert re.search(rf"^{name}\b.*{re.escape(label)}", metrics, re.MULTILINE), (name, label)
