"""The Helm chart, rendered, and two sets of values that between them turn everything on."""

import json
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).resolve().parents[2]
CHART = ROOT / "helm" / "secondread"

SIGN_IN = {
    "url": "https://desk.example",
    "oidc": {"issuer": "https://id.example:8443/lab", "clientId": "desk", "existingSecret": "oidc"},
    "groups": {"pathologists": ["pathology", "residents"]},
}
WITH_OPERATORS = {
    "tls": {"mode": "certManager", "issuer": {"name": "hospital"}},
    "ray": {"mode": "cluster"},
    "keda": {"prometheusAddress": "https://prometheus.monitoring:9090", "authentication": "keda"},
    "services": {"segmenter": {"autoscaling": {"mode": "queue"}}},
    "monitoring": {"serviceMonitors": True, "rules": True, "labels": {"release": "monitoring"}},
    "ingress": {"enabled": True, "className": "nginx", "host": "secondread.example"},
    "desk": {"enabled": True, "ingress": {"enabled": True}, **SIGN_IN},
    "connector": {"enabled": True, "lis": {"names": ["lis.example"]}},
    "encoder": {"file": "/opt/encoder/encoder"},
}
ALL_EXISTING = {
    "image": {"pullSecrets": ["registry"]},
    "store": {
        "mode": "external",
        "existingSecret": "s3",
        "allowedBuckets": ["scanner-1", "scanner-2"],
        "external": {"endpoint": "https://s3.example:9000", "caSecret": "s3-authority"},
    },
    "tls": {
        "mode": "existing",
        "existingSecret": "internal",
        "public": {"existingSecret": "public", "address": "secondread.example:443"},
    },
    "tokens": {"existingSecret": "callers", "testKey": "admin.ci"},
    "ray": {"mode": "external", "address": "ray://ray.example:10001", "existingSecret": "ray"},
    "defaults": {"autoscaling": {"mode": "fixed"}},
    "settings": {"max_queued": 2_000_000, "keep_caches_days": "forever", "keep_audit_days": 0.5},
    "desk": {"enabled": True, "tlsSecret": "desk", "existingSecret": "session", **SIGN_IN},
    "connector": {
        "enabled": True,
        "tlsSecret": "connector",
        "lis": {"address": "lis.example:6661", "caSecret": "lis", "networks": ["10.1.0.0/24"]},
        "folders": ["scans-a", "scans-b"],
        "buckets": ["s3://scanner-1/breast"],
        "bucketSecret": "scans",
        "dicomweb": {"url": "https://pacs.example/dicom-web", "existingSecret": "pacs"},
        "settings": {"name_pattern": r"(?P<accession>S\d+)-(?P<slide>.+)", "settle_s": 120},
    },
    "encoder": {"file": "small.encoder", "claim": "encoders"},
}


def run(*command, text="", check=True):
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def template(values=None, helm="helm4", release="trial", namespace="lab", check=True):
    command = [helm, "template", release, CHART, "--namespace", namespace, "--values=-"]
    return run(*command, text=json.dumps(values or {}), check=check)


def render(values=None):
    """Each object by kind, and by its name without the release's prefix."""
    objects = {}
    for found in filter(None, yaml.safe_load_all(template(values).stdout)):
        name = found["metadata"]["name"].removeprefix("trial-secondread-")
        objects.setdefault(found["kind"], {})[name] = found
    return objects


def ray_groups(objects):
    cluster = objects["RayCluster"]["ray"]["spec"]
    return [cluster["headGroupSpec"], *cluster["workerGroupSpecs"]]
