"""The alerts pass promtool, and each has its unit test and its runbook entry."""

import re

import yaml

from tests.deploy.manifests import rules
from tests.telemetry.scrapes import ROOT, promtool

ALERTS = {rule["alert"]: rule for rule in rules()["groups"][0]["rules"] if "alert" in rule}
UNIT_TESTS = (ROOT / "tests/deploy/alerts.test.yaml").read_text()


def test_promtool_passes_the_rules_and_their_unit_tests(tmp_path):
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump(rules()))
    (tmp_path / "alerts.test.yaml").write_text(UNIT_TESTS)
    promtool("check", "rules", "--lint-fatal", "rules.yaml", cwd=tmp_path)
    promtool("test", "rules", "alerts.test.yaml", cwd=tmp_path)


def test_each_alert_is_seen_to_fire_and_has_a_runbook_entry():
    assert set(re.findall(r'alertname="(\w+)"', UNIT_TESTS)) == ALERTS.keys()
    runbook = (ROOT / "docs/alerts.md").read_text()
    assert re.findall(r"^## (Pivot\w+)$", runbook, re.M) == list(ALERTS)
    for name, rule in ALERTS.items():
        assert rule["annotations"]["runbook"] == f"docs/alerts.md#{name.lower()}"


def test_the_rules_and_the_dashboard_use_only_metrics_that_exist():
    listed = set(
        re.findall(r"^\| `(pivot_\w+)`", (ROOT / "docs/reference/metrics.md").read_text(), re.M)
    )
    text = yaml.safe_dump(rules()) + (ROOT / "grafana/pivot.json").read_text()
    used = {name.removesuffix("_bucket") for name in re.findall(r"(?<![:\w])pivot_\w+", text)}
    assert len(used) > 30 and used <= listed
