"""`make up` and `make down`."""

import re
import subprocess
import sys

import psutil
import pytest
import urllib3

from deploy.processes import recorded
from deploy.stack import SECONDREAD, down
from tests.deployment.chart import ROOT, run


def test_down_spares_a_process_that_has_reused_an_id(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        (tmp_path / "pids").mkdir()
        (tmp_path / "pids" / "gateway").write_text(str(other.pid))
        assert down(tmp_path) == 0
        other.communicate(b"\n")
    assert other.returncode == 0


@pytest.mark.servers
def test_up_gives_a_guarded_deployment_and_down_leaves_only_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    local = sys.executable, "-m", "deploy.local", f"--folder={tmp_path}", "--port=17400"
    try:
        printed = run(*local, "up").stdout
        assert "Already running" in run(*local, "up", check=False).stderr
        client = f"source {tmp_path}/client.env && {SECONDREAD} models default starter"
        assert "default" in run("bash", "-c", client).stdout

        running = recorded(tmp_path)
        assert len(running) == 9
        family = [one for top in running.values() for one in (top, *top.children(recursive=True))]
        hosts = {c.laddr.ip for one in family for c in one.net_connections() if not c.raddr}
        assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
        store = running["gateway"].environ()["SECONDREAD_S3_ENDPOINT"]
        with urllib3.PoolManager() as http:
            assert http.request("GET", f"{store}/secondread").status == 403
            assert http.request("GET", re.search(r"http://\S+", printed)[0]).status == 401
    finally:
        run(*local, "down")
    _, left = psutil.wait_procs(family, timeout=5)
    assert all(one.status() == psutil.STATUS_ZOMBIE for one in left)
    assert list((tmp_path / "minio" / "data" / "secondread").iterdir())
