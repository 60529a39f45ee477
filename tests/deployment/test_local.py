"""`make up` and `make down`."""

import re
import subprocess
import sys

import psutil
import pytest
import urllib3

from deploy.processes import recorded
from deploy.stack import down
from tests.deployment.chart import ROOT, run


def test_down_spares_a_process_that_has_reused_an_id(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as other:
        (tmp_path / "pids").mkdir()
        (tmp_path / "pids" / "gateway").write_text(str(other.pid))
        assert down(tmp_path) == 0
        other.communicate(b"\n")
    assert other.returncode == 0


def follow_the_manual(folder):
    """Run the commands of the integrator's page, from after its `make up`. Gives their output."""
    page = (ROOT / "docs" / "laboratory.md").read_text()
    script = "".join(re.findall(r"```sh\n(.*?)```", page.split("\n## ")[1], re.DOTALL))
    assert script.startswith("make up\n")
    home = folder / "checkout"
    home.mkdir()
    for name, target in {
        ".run": folder,
        ".venv": sys.prefix,
        "examples": ROOT / "examples",
    }.items():
        (home / name).symlink_to(target)
    command = ["bash", "-e", "-c", script.removeprefix("make up\n")]
    done = subprocess.run(command, cwd=home, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    assert (
        done.stdout.count("MSA|AA") == 2 and "SLIDES^Slides in^99SECONDREAD||2 of 2" in done.stdout
    )
    return done.stdout


@pytest.mark.servers
def test_up_gives_a_guarded_deployment_and_down_leaves_only_its_data(tmp_path, monkeypatch):
    monkeypatch.chdir(ROOT)
    local = sys.executable, "-m", "deploy.local", f"--folder={tmp_path}", "--port=17400"
    try:
        printed = run(*local, "up").stdout
        assert "Already running" in run(*local, "up", check=False).stderr
        assert "OBX|1|TX|SUMMARY" in follow_the_manual(tmp_path)

        running = recorded(tmp_path)
        assert len(running) == 11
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
