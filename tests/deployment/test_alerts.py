"""promtool runs each alert on series that must fire it, and on near misses that must not."""

import pytest
import yaml

from deploy.prometheus import JOB, MONITORING
from tests.deployment.chart import ROOT, run

RULES = MONITORING / "alerts.yaml"
(GROUP,) = yaml.safe_load(RULES.read_text())["groups"]
ALERTS = {rule["alert"]: rule for rule in GROUP["rules"] if "alert" in rule}
DAY_S = 86_400


def series(metric, values, **labels):
    selector = ",".join(f'{name}="{value}"' for name, value in {"job": JOB, **labels}.items())
    return {"series": f"{metric}{{{selector}}}", "values": values}


def counters(metric, label, steps, **labels):
    """For each value of `label`, a counter that rises by its step each minute for an hour."""
    name = f"secondread_{metric}_total"
    return [series(name, f"0+{step}x60", **{label: of}, **labels) for of, step in steps.items()]


def up(*replicas):
    return [series("up", values, service="texton", instance=n) for n, values in enumerate(replicas)]


def calls(**steps):
    return counters("calls", "code", steps, service="gateway", method="SubmitJob")


def oldest(lane, seconds):
    name = "secondread_oldest_job_age_seconds"
    return [series(name, f"{seconds}x60", lane=lane, instance=n) for n in (1, 2)]


def expiry(days):
    name = "secondread_certificate_expiry_timestamp_seconds"
    return [series(name, f"{days * DAY_S}x60", certificate="internal")]


def eight_days_then_one(before, after):
    """A value every hour, which rises by `before` a day and then by `after`."""
    return f"0+{before / 24:f}x191 {before * 8:f}+{after / 24:f}x24"


def stored(before_gb, after_gb):
    values = eight_days_then_one(before_gb * 1e9, after_gb * 1e9)
    return [series("secondread_stored_bytes", values, kind="uploads", instance=n) for n in (1, 2)]


def results(slides_a_day, share_before, share_after):
    shares = {
        "CANNOT_ASSESS": (share_before, share_after),
        "DECIDED": (1 - share_before, 1 - share_after),
    }
    return [
        series(
            "secondread_results_total",
            eight_days_then_one(slides_a_day * before, slides_a_day * after),
            status=status,
        )
        for status, (before, after) in shares.items()
    ]


def gauge(metric, value, **labels):
    """The same on two replicas."""
    return [series(f"secondread_{metric}", f"{value}x60", instance=n, **labels) for n in (1, 2)]


def drift(slides, **gauges):
    values = {"drift_slides": slides, **gauges}
    return [one for name in values for one in gauge(name, values[name], model="m", scanner="s")]


def discordant(count, reviewed):
    return gauge("discordant_cases", count, direction="model_worse", reviewed=reviewed)


# For each alert: the inputs that fire it, and those that do not.
CASES = {
    "SecondreadServiceDown": (
        [up("1x10 0x50"), up("1x10 stale")],
        [up("1x10 0x50", "1x60"), up("1x10 stale", "_x10 1x50")],
    ),
    "SecondreadCallsFailing": (
        [calls(OK=90, INTERNAL=10), calls(OK=90, UNAVAILABLE=10)],
        [calls(OK=99, INTERNAL=1), calls(OK=50, INVALID_ARGUMENT=50)],
    ),
    "SecondreadJobsFailing": (
        [counters("jobs", "state", {"SUCCEEDED": 4, "FAILED": 1})],
        [counters("jobs", "state", {"SUCCEEDED": 40, "FAILED": 1, "CANCELLED": 20})],
    ),
    "SecondreadQueueStuck": (
        [oldest("analysis", 4000), oldest("research", 2 * DAY_S)],
        [oldest("analysis", 2000), oldest("research", 4000)],
    ),
    "SecondreadJobsRefused": (
        [calls(OK=10, RESOURCE_EXHAUSTED=1)],
        [calls(OK=10, RESOURCE_EXHAUSTED=0)],
    ),
    "SecondreadStoreUnreachable": (
        [[series("secondread_store_up", "1x50 0x10")]],
        [[series("secondread_store_up", "1x59 0")]],
    ),
    "SecondreadStoreGrowingFast": (
        [stored(10, 60), stored(0, 30)],
        [stored(100, 150), stored(1, 15)],
    ),
    "SecondreadCertificateExpiring": ([expiry(10)], [expiry(20)]),
    "SecondreadCannotAssessRising": (
        [results(200, 0.04, 0.2), results(200, 0, 0.2)],
        [results(200, 0.15, 0.2), results(200, 0.01, 0.05), results(24, 0, 0.5)],
    ),
    "SecondreadScoresDrifting": (
        [drift(30, score_drift=0.25), drift(100, score_drift=-0.25)],
        [drift(100, score_drift=0.15), drift(20, score_drift=0.4)],
    ),
    "SecondreadLooksDrifting": (
        [drift(30, look_drift=0.9), drift(30, look_drift=0.5, uncalibrated_ratio=0.3)],
        [drift(100, look_drift=0.7, uncalibrated_ratio=0.15), drift(20, look_drift=3)],
    ),
    "SecondreadDiscordantCases": (
        [discordant(1, "false")],
        [discordant(0, "false") + discordant(9, "true")],
    ),
    "SecondreadResultsUnsent": (
        [gauge("oldest_unsent_result_age_seconds", 1000)],
        [gauge("oldest_unsent_result_age_seconds", 600)],
    ),
    "SecondreadSlidesUnmatched": (
        [gauge("oldest_unmatched_slide_age_seconds", 5 * 3600, task="folder-1")],
        [gauge("oldest_unmatched_slide_age_seconds", 3 * 3600, task="folder-1")],
    ),
    "SecondreadMessagesRefused": (
        [counters("hl7_messages", "outcome", {"accepted": 4, "error": 1})],
        [counters("hl7_messages", "outcome", {"accepted": 40, "error": 1})],
    ),
    "SecondreadConnectorFailing": (
        [[series("secondread_connector_task_up", "1x30 0x30", task="dicomweb")]],
        [[series("secondread_connector_task_up", "1x55 0x5", task="dicomweb")]],
    ),
}
OVER_DAYS = ("SecondreadStoreGrowingFast", "SecondreadCannotAssessRising")


def test_every_alert_has_cases_and_a_runbook_entry():
    assert set(CASES) == set(ALERTS)
    for name, rule in ALERTS.items():
        page, anchor = rule["annotations"]["runbook"].split("#")
        assert anchor == name.lower()
        assert f"\n### {name}\n" in (ROOT / page).read_text()


@pytest.mark.servers
@pytest.mark.parametrize("alert", CASES)
def test_alert_fires_on_its_fault_and_not_on_a_near_miss(tmp_path, alert):
    interval, end = ("1h", "9d") if alert in OVER_DAYS else ("1m", "1h")
    firing = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
    tests = [
        {
            "name": str(inputs),
            "interval": interval,
            "input_series": inputs,
            "promql_expr_test": [
                {
                    "expr": firing,
                    "eval_time": end,
                    "exp_samples": [{"labels": "{}", "value": count}],
                }
            ],
        }
        for count, cases in zip((1, 0), CASES[alert], strict=True)
        for inputs in cases
    ]
    plan = {"rule_files": [str(RULES)], "evaluation_interval": interval, "tests": tests}
    (tmp_path / "plan.yaml").write_text(yaml.safe_dump(plan))
    assert "SUCCESS" in run("promtool", "test", "rules", tmp_path / "plan.yaml").stdout
