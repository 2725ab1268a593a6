import math
import re
import shutil
import subprocess

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from flarecast_ops.forecasting.repository import find_newest_forecast_run
from tests.support.helpers import REPOSITORY_ROOT

RULES_PATH = REPOSITORY_ROOT / "deploy/prometheus-rules.yml"
#: For each series, a value at which no rule fires, and one at which exactly one fires.
NORMAL_AND_FIRING_VALUES = {
    'up{job="flarecast-ops"}': (1, 0),
    "flarecast_database_up": (1, 0),
    'flarecast_part_healthy{part="pages"}': (1, 0),
    "flarecast_forecast_age_seconds": (3000, 20_000),
    'flarecast_feed_age_seconds{vital="true"}': (3000, 20_000),
    "flarecast_xray_age_seconds": (200, 6000),
    "flarecast_outbox_wait_seconds": (0, 1000),
    "flarecast_xray_flux_watts_per_square_meter": (1e-6, 6e-5),
    'flarecast_flare_probability{threshold="X",window="24h"}': (0.05, 0.3),
}
requires_promtool = pytest.mark.skipif(
    not shutil.which("promtool"), reason="promtool is not installed"
)


def fetch_metrics(client):
    """Return each sample's value, keyed by its metric name and label values."""
    return {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(client.get("/metrics").text)
        for sample in family.samples
    }


def run_promtool(*arguments, stdin=None):
    result = subprocess.run(["promtool", *arguments], input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def build_rule_test(values, expected_firing_count):
    return {
        "interval": "1m",
        "input_series": [
            {"series": name, "values": f"{value:f}+0x20"} for name, value in values.items()
        ],
        "promql_expr_test": [
            {
                "expr": 'count(ALERTS{alertstate="firing"}) or vector(0)',
                "eval_time": "15m",
                "exp_samples": [{"labels": "{}", "value": expected_firing_count}],
            }
        ],
    }


def test_metrics_before_first_forecast_are_unhealthy_and_infinitely_old(client):
    metrics = fetch_metrics(client)
    assert metrics["flarecast_healthy",] == 0
    assert metrics["flarecast_forecast_age_seconds",] == math.inf


def test_metrics_after_live_cycle_have_values_for_all_example_rules(client, service):
    assert service.run_live_cycle() == []
    with service.database.read_transaction() as session:
        forecast = find_newest_forecast_run(session, service.now())
    expected_metrics = {
        ("flarecast_healthy",): 1,
        ("flarecast_flare_probability", "M", "24h"): forecast.disk.get_24h_probability("M"),
        ("flarecast_forecast_age_seconds",): 35 * 60,  # The cycle runs at 00:35.
        ("flarecast_feed_age_seconds", "edited-events", "true"): 0,
        ("flarecast_outbox_messages", "waiting"): 0,
    }
    metrics = fetch_metrics(client)
    assert {key: metrics[key] for key in expected_metrics} == expected_metrics
    names_in_rules = set(re.findall(r"flarecast_\w+", RULES_PATH.read_text()))
    assert names_in_rules <= {name for name, *_ in metrics}


@requires_promtool
def test_metrics_pass_promtool_lint(client):
    run_promtool("check", "metrics", stdin=client.get("/metrics").text)


@requires_promtool
def test_example_rules_pass_promtool_lint():
    run_promtool("check", "rules", RULES_PATH)


@requires_promtool
def test_each_abnormal_series_fires_one_example_rule(tmp_path):
    normal_values = {name: normal for name, (normal, _) in NORMAL_AND_FIRING_VALUES.items()}
    tests = [build_rule_test(normal_values, expected_firing_count=0)] + [
        build_rule_test(normal_values | {name: firing_value}, expected_firing_count=1)
        for name, (_, firing_value) in NORMAL_AND_FIRING_VALUES.items()
    ]
    test_path = tmp_path / "test.yml"
    test_path.write_text(yaml.dump({"rule_files": [str(RULES_PATH)], "tests": tests}))
    run_promtool("test", "rules", test_path)
