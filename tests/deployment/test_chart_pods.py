"""The chart's own pods, run as local processes, and a real Prometheus that watches them."""

import copy
import os
import time
from contextlib import closing
from functools import partial
from urllib.parse import urlsplit

import pytest

from deploy.processes import Ports, listening
from deploy.prometheus import Prometheus
from deploy.stack import FRONT_DOORS
from secondread.serving.service import SERVICES
from tests.connector.laboratory import connect, eventually
from tests.connector.messages import order
from tests.deployment.chart import ray_groups, render
from tests.deployment.chart_monitoring import (
    alerts_metrics,
    dashboard_queries,
    metrics_in,
    without_data,
)
from tests.deployment.pods import Pods

pytestmark = [
    pytest.mark.servers,
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can run pods as another user"),
]


def pod_of(objects, kind, name):
    return objects[kind][name]["spec"]["template"]["spec"]


def run_helm_test(pods):
    return pods.complete("test", pods.objects["Pod"]["test"]["spec"])


def as_client(pods, *command):
    """Run a command where `helm test` runs its own."""
    pod = pods.objects["Pod"]["test"]["spec"]
    return pods.complete("test", pod, pod["containers"][0] | {"command": list(command)})


@pytest.fixture(scope="module")
def pods(tmp_path_factory):
    objects = render()
    pods = Pods(tmp_path_factory.mktemp("pods"), objects)
    try:
        pods.store = pods.start("store", pod_of(objects, "StatefulSet", "store"))
        pods.store.wait_until_ready()
        pods.services = {n: pods.start(n, pod_of(objects, "Deployment", n)) for n in SERVICES}
        for process in pods.services.values():
            process.wait_until_ready()
        yield pods
    finally:
        pods.kill()


@pytest.fixture(scope="module")
def prometheus(pods):
    with closing(Ports()) as ports:
        prometheus = Prometheus(pods.folder, ports.take(), scrape_s=1)
        (port,) = pods.objects["Service"]["metrics"]["spec"]["ports"]
        prometheus.watch({f"{pods.ips[name]}:{port['port']}": name for name in SERVICES})
        prometheus.process.start()
        try:
            prometheus.process.wait_until_ready()
            yield prometheus
        finally:
            prometheus.process.kill()


@pytest.fixture(scope="module")
def helm_test(pods, prometheus):
    """Its output. Then a segmenter is added, which the gateway has the next tests' time to find."""
    output = run_helm_test(pods)
    pods.late = pods.add_replica("segmenter", pod_of(pods.objects, "Deployment", "segmenter"))
    return output


def test_helm_test_passes_and_leaves_no_case_or_default_model(pods, helm_test):
    assert "nuclei" in helm_test
    assert "default" not in as_client(pods, "secondread", "models", "list")
    assert "analysis" not in as_client(pods, "secondread", "jobs", "list")


def test_bundled_store_refuses_callers_without_credentials(pods, helm_test):
    with pods.http() as http:
        assert http.request("GET", f"https://{pods.ips['store']}:8333/secondread").status == 403
        for port, path in (8888, "/buckets/secondread/"), (9333, "/dir/assign"):
            assert http.request("GET", f"http://127.0.0.1:{port}{path}").status in (401, 404)


def test_every_dashboard_query_and_alerts_metric_has_data(pods, prometheus, helm_test):
    """But for the laboratory's, which need cases: tests/connector checks those."""
    run_helm_test(pods)  # A rate needs two jobs.
    boards = pods.objects["ConfigMap"]["dashboards"]["data"]
    laboratory = dashboard_queries(boards.pop("secondread-laboratory.json"))
    queries = [query for board in boards.values() for query in dashboard_queries(board)]
    queries += alerts_metrics() - metrics_in(laboratory) - {"secondread_drift_slides"}
    assert len(queries) > 25
    assert without_data(prometheus, queries) == []


def test_desk_and_connector_pods_serve_with_their_generated_credentials(pods, tmp_path):
    doors = [pods.start(name, pod_of(pods.objects, "Deployment", name)) for name in FRONT_DOORS]
    for door in doors:
        door.wait_until_ready()
    for name, text in pods.secret("lis").items():
        (tmp_path / name).write_text(text)
    with connect(pods.ips["connector"], 2575, tmp_path, pods.host("connector")) as client:
        assert "MSA|AA" in client.send_message(order("S-pods", "A1")).decode()
    link = urlsplit((pods.folder / "volumes/desk/scratch/link").read_text().strip())
    with pods.http() as http:
        desk = f"https://{pods.ips['desk']}:7443"
        assert http.request("GET", desk, redirect=False).status in (303, 401)
        assert link.netloc == "localhost:7443" and link.geturl() not in doors[0].output()
        scrape = partial(http.request, "GET", f"http://{pods.ips['desk']}:7490/metrics")
        eventually(lambda: b"secondread_desk_gateway_up 1" in scrape().data)
    pods.kill(*doors)
    as_client(pods, "secondread", "jobs", "delete", "--accession", "S-pods")


TEXTONS = """
import secondread, secondread.synthetic as synthetic
cohort = synthetic.write_cohort("cohort", patients=2, width_px=256, height_px=256)
with secondread.connect() as session:
    print(session.textons.fit(cohort, "codebook", size=8).stat().st_size, "bytes")
"""


def test_texton_pod_works_through_the_ray_head_with_tls_and_a_token(pods):
    """The head is started as KubeRay would, except that it stays on loopback and takes tasks."""
    objects = render({"ray": {"mode": "cluster"}})
    pods.objects["Secret"]["ray"] = objects["Secret"]["ray"]
    head = copy.deepcopy(ray_groups(objects)[0])
    pod, options = head["template"]["spec"], head["rayStartParams"] | {"num-cpus": "1"}
    pods.complete("ray-head-svc", pod, *pod["initContainers"])

    start = " ".join(f"--{name}={value}" for name, value in options.items())
    (container,) = pod["containers"]
    container["command"] = ["bash", "-c", f"exec ray start --head --block --no-monitor {start}"]
    container["env"].append({"name": "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "value": "0"})
    ray = pods.start("ray-head-svc", pod)
    ray.ready = partial(listening, int(options["ray-client-server-port"]))
    pods.kill(pods.services["texton"])
    texton = pods.start("texton", pod_of(objects, "Deployment", "texton"))
    for process in ray, texton:
        process.wait_until_ready()

    assert "bytes" in as_client(pods, "python", "-c", TEXTONS)
    assert list((pods.folder / "volumes" / "ray-head-svc").rglob("python-core-worker-*.log"))


def test_calls_reach_a_replica_that_was_added_later(pods, helm_test):
    deadline = time.monotonic() + 120
    while '"code": "OK"' not in pods.late.output():
        assert time.monotonic() < deadline
        run_helm_test(pods)


def test_bundled_store_keeps_its_data_when_its_pod_is_killed(pods, helm_test):
    pods.kill(pods.store)
    pods.start("store", pod_of(pods.objects, "StatefulSet", "store")).wait_until_ready()
    assert "advisory" in as_client(pods, "secondread", "models", "list")
