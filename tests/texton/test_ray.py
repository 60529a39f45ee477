"""Real Ray. Each test runs in a network namespace of its own, which has only loopback."""

import os
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from functools import partial, wraps
from pathlib import Path

import numpy as np
import psutil
import pytest
import shapely
from threadpoolctl import threadpool_limits

from secondread.errors import SecondreadError
from secondread.serving.workspace import Workspace
from secondread_texton import tasks
from secondread_texton.stages import encode as encode_stage

pytestmark = pytest.mark.servers
ADDRESS = "127.0.0.1:6379"
STRIP = shapely.box(0, 0, 700, 160)


def isolated(test):
    """Run the test again by itself in a new namespace, and check that nothing tried to leave."""

    @wraps(test)
    def run(**fixtures):
        if "SECONDREAD_TEST_ISOLATED" not in os.environ:
            script = 'ip link set lo up && SECONDREAD_TEST_ISOLATED=1 exec "$@"'
            again = [sys.executable, "-m", "pytest", "-q", f"{__file__}::{test.__name__}"]
            subprocess.run(["unshare", "-rn", "sh", "-c", script, "sh", *again], check=True)
            return
        assert [name for _, name in socket.if_nameindex()] == ["lo"]
        with threadpool_limits(1):  # As in a service. More threads add in another order.
            test(**fixtures)
        names, values = (row.split() for row in Path("/proc/net/snmp").read_text().split("\n")[:2])
        assert values[names.index("OutNoRoutes")] == "0"

    return run


@pytest.fixture
def start(monkeypatch):
    """Starts a node of a cluster, and waits until it is ready."""
    monkeypatch.setenv("RAY_AUTH_TOKEN", "1" * 64)
    with ExitStack() as stack:

        def node(*arguments):
            command = [sys.executable, "-m", "secondread_texton.cluster", *arguments]
            process = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
            stack.callback(process.terminate)
            assert process.stdout.readline() == f"ready {ADDRESS}\n".encode()
            return process

        yield node
        tasks.disconnect()


def kill(node):
    for process in [psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    node.wait()


def forget(store, slide):
    store.delete_all(f"slides/{slide.sha256}/cache/")
    store.delete_all("cache/texton-codebook/")


@isolated
def test_local_cluster_gives_the_same_result(tissue, slide_of, fit, histograms, store, start):
    slide, on_ray = slide_of(tissue), Workspace(store, ray_address="local")
    part = fit(slide, normalise=True)
    expected = [histograms(slide, part, sample_px=count) for count in (0, 500)]
    forget(store, slide)
    assert fit(slide, normalise=True, workspace=on_ray) == part
    found = [histograms(slide, part, sample_px=count, workspace=on_ray) for count in (0, 500)]
    np.testing.assert_equal(found, expected)
    on_ray.close_slides()
    started = psutil.Process().children(recursive=True)
    assert any(process.name() == "raylet" for process in started)
    tasks.disconnect()
    assert not psutil.Process().children(recursive=True)


@isolated
def test_killed_worker_and_head_lose_nothing(
    tissue, slide_of, fit, histograms, store, start, monkeypatch
):
    slide, on_ray = slide_of(tissue), Workspace(store, ray_address=ADDRESS)
    part = fit(slide)
    expected = histograms(slide, part, STRIP, STRIP.reverse())
    forget(store, slide)
    nodes = {"head": start("head"), "worker": start("worker", "--cpus", "1")}
    casualties, remember = [("head",), None, ("worker", "--cpus", "1")], encode_stage.remember

    def remember_and_kill(*arguments):
        remember(*arguments)
        if casualties and (command := casualties.pop()):
            kill(nodes[command[0]])
            start(*command)

    monkeypatch.setattr(encode_stage, "remember", remember_and_kill)
    found = histograms(slide, part, STRIP, STRIP.reverse(), workspace=on_ray)
    np.testing.assert_equal(found, expected)
    assert not casualties
    on_ray.close_slides()

    hosts = {each.laddr.ip for each in psutil.net_connections("tcp") if each.status == "LISTEN"}
    assert hosts <= {"127.0.0.1", "::ffff:127.0.0.1"}
    tasks.disconnect()
    monkeypatch.setenv("RAY_AUTH_TOKEN", "2" * 64)
    with pytest.raises(SecondreadError, match="refused the token"):
        list(tasks.run_tasks(ADDRESS, [(0, partial(abs, 1))]))
