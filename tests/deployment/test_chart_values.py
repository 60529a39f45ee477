import base64
import json
import re
from importlib.metadata import version

import pytest
import yaml

from deploy.stack import FRONT_DOORS
from secondread.serving.service import SERVICES
from secondread.serving.settings import Settings
from secondread_connector.settings import Settings as ConnectorSettings
from secondread_desk.settings import Settings as DeskSettings
from tests.deployment.chart import (
    ALL_EXISTING,
    CHART,
    ROOT,
    WITH_OPERATORS,
    ray_groups,
    render,
    run,
    template,
)

pytestmark = pytest.mark.servers
HELMS = pytest.mark.parametrize("helm", ["helm3", "helm4"])


def variables(objects, service):
    (container,) = objects["Deployment"][service]["spec"]["template"]["spec"]["containers"]
    return {entry["name"]: entry.get("value", "from the pod") for entry in container["env"]}


@HELMS
def test_chart_passes_lint(helm):
    assert "0 chart(s) failed" in run(helm, "lint", "--strict", CHART).stdout


def test_chart_has_the_packages_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("secondread")


@HELMS
@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stoer.mode=external", "stoer"),
        ("store.mode=s3", "'bundled', 'external'"),
        ("store.mode=external", "needs store.external.endpoint"),
        ("store.external.endpoint=https://s3.example", "Set store.mode=external"),
        ("store.external.endpoint=http://s3.example", "https://"),
        ("store.allowedBuckets={secondread}", "must not hold store.bucket"),
        ("tls.mode=certManager", "tls.issuer.name"),
        ("tls.existingSecret=mine", "tls.mode=existing"),
        ("tls.public.existingSecret=mine", "tls.public.address"),
        ("ray.mode=external", "ray.address"),
        ("ray.mode=external,ray.address=ray://ray:10001", "needs ray.existingSecret"),
        ("ingress.enabled=true", "needs ingress.host"),
        ("settings.max_queued=0", "max_queued"),
        ("settings.keep_results_days=never", "forever"),
        ("services.segmenter.resources.limits.cpu=lots", "cpu"),
        ("services.texton.autoscaling.minReplicas=99", "more than maxReplicas"),
        ("services.texton.autoscaling.mode=queue", "needs keda.prometheusAddress"),
        ("desk.ingress.enabled=true", "needs desk.oidc.issuer"),
        ("desk.oidc.issuer=https://id.example", "needs desk.url"),
        ("tokens.existingSecret=mine,desk.enabled=true", "needs desk.existingSecret"),
        ("tokens.existingSecret=mine,connector.folders={scans}", "Set connector.enabled=true"),
        ("connector.tlsSecret=mine", "Any certificate from your authority"),
        ("connector.buckets={s3://scans},connector.bucketSecret=key", "scans must be in"),
        ("connector.settings.setle_s=5", "setle_s"),
        ("podSecurityContext.runAsUser=0", "runAsUser"),
        ("monitoring.rules=true,monitoring.disabledAlerts={Noise}", "no alert named Noise"),
    ],
)
def test_wrong_values_are_refused_in_clear_words(helm, setting, message):
    done = run(helm, "template", "trial", CHART, f"--set={setting}", check=False)
    assert done.returncode
    assert message in done.stderr


def test_each_service_has_its_own_objects():
    objects = render(WITH_OPERATORS)
    for kind in "Deployment", "Service", "PodDisruptionBudget", "NetworkPolicy", "ServiceMonitor":
        assert {*SERVICES, *FRONT_DOORS} <= set(objects[kind])
    assert set(objects["ScaledObject"]) == {"segmenter"}
    assert set(objects["HorizontalPodAutoscaler"]) == set(SERVICES) - {"segmenter"}
    assert not any("replicas" in one["spec"] for one in map(objects["Deployment"].get, SERVICES))
    assert "secondread.example" in objects["Certificate"]["tls"]["spec"]["dnsNames"]


def test_rules_and_scaling_select_the_job_that_is_scraped():
    objects = render(WITH_OPERATORS)
    (endpoint,) = objects["ServiceMonitor"]["gateway"]["spec"]["endpoints"]
    job = endpoint["relabelings"][-1]["replacement"]
    (group,) = objects["PrometheusRule"]["alerts"]["spec"]["groups"]
    queue = objects["ScaledObject"]["segmenter"]["spec"]["triggers"][0]["metadata"]["query"]
    for expression in [queue, *(rule["expr"] for rule in group["rules"])]:
        assert set(re.findall('job="(.*?)"', expression)) == {job}


def test_existing_secrets_are_used_and_none_is_generated():
    objects = render(ALL_EXISTING)
    assert not {"Secret", "StatefulSet", "RayCluster", "HorizontalPodAutoscaler"} & set(objects)
    assert not re.search(r'(secretName|name): "trial-', template(ALL_EXISTING).stdout)
    egress = objects["NetworkPolicy"]["texton"]["spec"]["egress"]
    assert {port["port"] for rule in egress for port in rule["ports"]} == {53, 9000, 10001}


def test_values_arrive_as_the_services_settings(monkeypatch):
    given = variables(render(ALL_EXISTING), "gateway") | {"SECONDREAD_THREADS": "2"}
    assert set(given) <= {f"SECONDREAD_{name.upper()}" for name in Settings.model_fields}
    for name, value in given.items():
        monkeypatch.setenv(name, value)
    settings = Settings.from_environment()
    assert settings.max_queued == 2_000_000
    assert (settings.keep_caches_days, settings.keep_audit_days) == (None, 0.5)
    assert settings.allowed_buckets == "scanner-1,scanner-2"


def test_values_arrive_as_the_desk_s_and_the_connector_s_settings(monkeypatch):
    objects = render(ALL_EXISTING)
    for door, kind in ("desk", DeskSettings), ("connector", ConnectorSettings):
        known = {f"SECONDREAD_{door}_{name}".upper() for name in kind.model_fields}
        for name, value in variables(objects, door).items():
            assert name in known | {"SECONDREAD_SERVER", "SECONDREAD_WEB"}
            monkeypatch.setenv(name, value)
    desk, connector = DeskSettings.from_environment(), ConnectorSettings.from_environment()
    assert desk.web == variables(objects, "gateway")["SECONDREAD_WEB"] == "https://desk.example"
    assert (desk.pathologists, desk.link_file) == ("pathology,residents", None)
    assert (connector.folders, connector.settle_s) == ("/scans/scans-a,/scans/scans-b", 120)
    assert connector.name_pattern.fullmatch("S12-A1")["accession"] == "S12"


def test_the_desk_and_the_connector_reach_only_what_they_call_and_hold_no_inner_key():
    def ports(objects, door):
        egress = objects["NetworkPolicy"][door]["spec"]["egress"]
        return {port["port"] for rule in egress for port in rule["ports"]}

    trial, existing = render(), render(ALL_EXISTING)
    assert ports(existing, "desk") == {53, 7400, 443, 8443}
    assert ports(existing, "connector") == {53, 7400, 443, 6661, 9000}
    for door in FRONT_DOORS:
        assert ports(trial, door) == {53, 7400}
        pod = trial["Deployment"][door]["spec"]["template"]["spec"]
        assert "trial-secondread-store" not in json.dumps(pod)
        (inner,) = (v["secret"] for v in pod["volumes"] if "-secondread-tls" in json.dumps(v))
        assert [item["key"] for item in inner["items"]] == ["ca.crt"]
    assert b"internal" not in base64.b64decode(trial["Secret"]["doors-tls"]["data"]["names"])


def test_an_upgrade_with_one_s_own_tokens_needs_no_new_secret():
    objects = render({"tokens": {"existingSecret": "callers"}})
    assert set(objects["Deployment"]) == set(SERVICES)


def test_an_encoder_is_added_by_a_hook_that_may_reach_the_gateway():
    assert "Job" not in render()
    objects = render(ALL_EXISTING)
    job = objects["Job"]["encoder"]
    (container,) = job["spec"]["template"]["spec"]["containers"]
    assert container["command"] == ["secondread", "encoders", "add", "/mnt/claim/small.encoder"]
    assert job["metadata"]["annotations"]["helm.sh/hook"] == "post-install,post-upgrade"
    assert '"encoder"' in json.dumps(objects["NetworkPolicy"]["gateway"]["spec"]["ingress"])


def test_only_the_gateway_holds_the_tokens():
    objects = render()
    holders = [name for name, one in objects["Deployment"].items() if "tokens" in json.dumps(one)]
    assert holders == ["gateway"]


def test_schema_and_docs_name_the_real_settings():
    schema = json.loads((CHART / "values.schema.json").read_text())
    assert set(schema["definitions"]["settings"]["properties"]) <= set(Settings.model_fields)
    page = (ROOT / "docs" / "deployment.md").read_text()
    rows = re.findall(r"^\| `SECONDREAD_(\w+)`", page, re.MULTILINE)
    assert sorted(rows) == sorted(name.upper() for name in Settings.model_fields)


def test_ray_uses_its_current_autoscaler_and_nginx_lets_uploads_through():
    objects = render(WITH_OPERATORS)
    assert objects["RayCluster"]["ray"]["spec"]["autoscalerOptions"]["version"] == "v2"
    assert {group["template"]["spec"]["restartPolicy"] for group in ray_groups(objects)} == {
        "Never"
    }
    annotations = objects["Ingress"]["gateway"]["metadata"]["annotations"]
    assert annotations["nginx.ingress.kubernetes.io/proxy-body-size"] == "0"
    assert variables(objects, "gateway")["SECONDREAD_S3_REGION"] == ""
