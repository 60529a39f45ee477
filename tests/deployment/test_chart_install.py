"""The chart against a real kube-apiserver. There is no kubelet, so no pod starts."""

import base64
import json
from contextlib import closing

import pytest
import yaml
from cryptography import x509

from deploy.credentials import LOOPBACK, Authority, kept_secret, write_private
from deploy.processes import Ports, Process, listening
from tests.deployment.chart import (
    ALL_EXISTING,
    CHART,
    WITH_OPERATORS,
    ray_groups,
    render,
    run,
    template,
)

pytestmark = pytest.mark.servers
HELMS = pytest.mark.parametrize("helm", ["helm3", "helm4"])

OPERATORS_KINDS = {
    "RayCluster": "ray.io/v1",
    "ScaledObject": "keda.sh/v1alpha1",
    "Certificate": "cert-manager.io/v1",
    "ServiceMonitor": "monitoring.coreos.com/v1",
    "PrometheusRule": "monitoring.coreos.com/v1",
}


def stand_in(kind, api_version):
    """An operator's kind, with no schema."""
    (group, version), plural = api_version.split("/"), f"{kind.lower()}s"
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": True, "storage": True, "schema": schema}],
        },
    }


def write_kubeconfig(path, port, tls, token):
    cluster = {"server": f"https://{LOOPBACK}:{port}", "certificate-authority": f"{tls}/ca.crt"}
    config = {
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    return write_private(path, json.dumps(config))


@pytest.fixture(scope="module")
def apiserver(tmp_path_factory):
    folder = tmp_path_factory.mktemp("kubernetes")
    tls, token = Authority().issue(folder / "tls"), kept_secret(folder / "token")
    tokens = write_private(folder / "tokens.csv", f"{token},admin,1,system:masters")
    with closing(Ports()) as ports, pytest.MonkeyPatch.context() as patch:
        port, etcd_port, peer_port = ports.take(), ports.take(), ports.take()
        patch.setenv("KUBECONFIG", str(write_kubeconfig(folder / "config", port, tls, token)))
        patch.setenv("HOME", str(folder))
        url = f"http://{LOOPBACK}:{etcd_port}"
        etcd = ["etcd", f"--listen-client-urls={url}", f"--advertise-client-urls={url}"]
        etcd += [f"--listen-peer-urls=http://{LOOPBACK}:{peer_port}"]
        server = [
            "kube-apiserver",
            f"--etcd-servers={url}",
            f"--bind-address={LOOPBACK}",
            f"--advertise-address={LOOPBACK}",
            f"--secure-port={port}",
            f"--tls-cert-file={tls}/tls.crt",
            f"--tls-private-key-file={tls}/tls.key",
            f"--token-auth-file={tokens}",
            f"--service-account-key-file={tls}/tls.crt",
            f"--service-account-signing-key-file={tls}/tls.key",
            "--service-account-issuer=https://localhost",
            "--service-cluster-ip-range=10.96.0.0/24",
            "--endpoint-reconciler-type=none",
            "--authorization-mode=RBAC",
        ]

        def ready():
            return (
                listening(port) and not run("kubectl", "get", "--raw=/readyz", check=False).stderr
            )

        processes = [
            Process("etcd", folder, etcd, {}, lambda: listening(etcd_port)),
            Process("kube-apiserver", folder, server, {}, ready),
        ]
        try:
            for process in processes:
                process.start()
                process.wait_until_ready()
            kinds = yaml.dump_all(stand_in(*item) for item in OPERATORS_KINDS.items())
            run("kubectl", "create", "-f-", text=kinds)
            run("kubectl", "wait", "--for=condition=Established", "crd", "--all")
            yield
        finally:
            for process in processes:
                if process.running:
                    process.kill()


def restricted_namespace(name):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    objects = [
        {"kind": "Namespace", "metadata": {"name": name, "labels": labels}},
        {"kind": "ServiceAccount", "metadata": {"name": "default", "namespace": name}},
    ]
    run("kubectl", "create", "-f-", text=yaml.dump_all({"apiVersion": "v1"} | o for o in objects))
    return name


def get(namespace, kind):
    items = json.loads(run("kubectl", "-n", namespace, "get", kind, "-ojson").stdout)["items"]
    named = {item["metadata"]["name"]: item for item in items}
    prefix = "trial-secondread-"
    return {name[len(prefix) :]: item for name, item in named.items() if name.startswith(prefix)}


def secrets(namespace):
    return {name: secret["data"] for name, secret in get(namespace, "secrets").items()}


def images(namespace):
    pods = (one["spec"]["template"]["spec"] for one in get(namespace, "deployments").values())
    return [pod["containers"][0]["image"].split(":")[1] for pod in pods]


@HELMS
def test_install_upgrade_rollback_and_uninstall_keep_the_credentials(apiserver, helm):
    namespace = restricted_namespace(f"bare-{helm}")

    def release(verb, *arguments):
        done = run(helm, verb, "trial", *arguments, "--namespace", namespace)
        assert "PodSecurity" not in done.stderr

    release("install", CHART, "--set=image.tag=first")
    first = secrets(namespace)
    assert set(first) == {"authority", "tls", "tokens", "store", "doors", "doors-tls", "lis"}
    store = get(namespace, "statefulsets")["store"]["spec"]
    assert store["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Retain"

    release("upgrade", CHART, "--set=image.tag=second")
    assert images(namespace) == ["second"] * 7
    assert secrets(namespace) == first

    revoke = json.dumps({"data": {"submit.lis": None}})
    run("kubectl", "-n", namespace, "patch", "secret", "trial-secondread-tokens", "-p", revoke)
    del first["tokens"]["submit.lis"]
    release("rollback", "1")
    assert images(namespace) == ["first"] * 7
    assert secrets(namespace) == first

    release("uninstall")
    assert not get(namespace, "deployments")
    release("install", CHART, "--set=tls.extraNames={lab.example}")
    again = secrets(namespace)
    issued = x509.load_pem_x509_certificate(base64.b64decode(again["tls"]["tls.crt"]))
    names = issued.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    assert x509.DNSName("lab.example") in names
    assert again.pop("tls")["ca.crt"] == first.pop("tls")["ca.crt"]
    assert again.pop("doors-tls")["ca.crt"] == first.pop("doors-tls")["ca.crt"]
    assert again == first


@HELMS
def test_upgrades_between_all_the_modes_succeed(apiserver, helm):
    namespace = restricted_namespace(f"modes-{helm}")
    for values, clusters in (WITH_OPERATORS, 1), (ALL_EXISTING, 0):
        command = helm, "upgrade", "--install", "trial", CHART, "-n", namespace, "--values=-"
        values = values | {"encoder": {"file": "", "claim": ""}}  # Helm would wait for its pod.
        assert "PodSecurity" not in run(*command, text=json.dumps(values)).stderr
        assert len(get(namespace, "rayclusters")) == clusters


def test_every_pod_meets_restricted_pod_security(apiserver):
    namespace = restricted_namespace("lab")
    dry_run = "kubectl", "-n", namespace, "apply", "--dry-run=server", "--warnings-as-errors", "-f-"
    for values in {}, WITH_OPERATORS, ALL_EXISTING:
        run(*dry_run, text=template(values, release="a-name-" * 7 + "long").stdout)
    for group in ray_groups(render(WITH_OPERATORS)):
        pod = {"apiVersion": "v1", "kind": "Pod"} | group["template"] | {"metadata": {"name": "a"}}
        run(*dry_run, text=json.dumps(pod))
    del pod["spec"]["containers"][0]["securityContext"]
    assert "violates PodSecurity" in run(*dry_run, text=json.dumps(pod), check=False).stderr
