"""A Prometheus on loopback, behind a password, with the chart's labels and alert rules."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import bcrypt
import urllib3

from deploy.credentials import LOOPBACK, kept_secret, write_private
from deploy.processes import Process

USER = "admin"
JOB = "secondread"
MONITORING = Path(__file__).resolve().parents[1] / "helm" / "secondread" / "monitoring"


class Prometheus:
    def __init__(self, folder: Path, port: int, scrape_s: int) -> None:
        self._home = folder / "prometheus"
        self.url = f"http://{LOOPBACK}:{port}"
        self.password_file = self._home / "password"
        self._password = kept_secret(self.password_file)
        # The password is random and long, so a slow hash would add nothing.
        hashed = bcrypt.hashpw(self._password.encode(), bcrypt.gensalt(4)).decode()
        scrape = {
            "job_name": JOB,
            "honor_labels": True,
            "file_sd_configs": [{"files": ["targets.json"]}],
        }
        settings = {
            "global": {"scrape_interval": f"{scrape_s}s"},
            "rule_files": [str(MONITORING / "alerts.yaml")],
            "scrape_configs": [scrape],
        }
        command = [
            "prometheus",
            f"--config.file={self._write('prometheus.yml', settings)}",
            f"--web.config.file={self._write('web.yml', {'basic_auth_users': {USER: hashed}})}",
            f"--web.listen-address={LOOPBACK}:{port}",
            f"--storage.tsdb.path={self._home / 'data'}",
        ]
        self.process = Process("prometheus", folder, command, {}, self._ready, port)

    def watch(self, services: Mapping[str, str]) -> None:
        """Scrape each HOST:PORT, labelled with the name of its service."""
        targets = [
            {"targets": [address], "labels": {"service": service}}
            for address, service in services.items()
        ]
        self._write("targets.json", targets)

    def query(self, expression: str) -> list[dict[str, Any]]:
        """The series that an expression has now, each with its `metric` and `value`."""
        answer = self._get("/api/v1/query", query=expression).json()
        if answer["status"] != "success":
            raise ValueError(f"{expression}: {answer['error']}")
        return list(answer["data"]["result"])

    def _ready(self) -> bool:
        try:
            return self._get("/-/ready").status == 200
        except urllib3.exceptions.HTTPError:
            return False

    def _get(self, path: str, **fields: str) -> urllib3.BaseHTTPResponse:
        headers = urllib3.make_headers(basic_auth=f"{USER}:{self._password}")
        with urllib3.PoolManager(retries=False, timeout=30) as http:
            return http.request("GET", self.url + path, fields=fields, headers=headers)

    def _write(self, name: str, content: object) -> Path:
        return write_private(self._home / name, json.dumps(content, indent=2))
