"""Retries and bounds, on a stand-in for the driver. test_ray.py has the real one."""

from concurrent.futures import Future
from functools import partial

import pytest

from secondread.errors import Code, SecondreadError
from secondread_texton import tasks
from secondread_texton.banks import bank_named
from secondread_texton.driver import perform
from secondread_texton.ray_environment import require_credentials

SQUARES = [(n, partial(pow, n, 2)) for n in range(20)]


@pytest.fixture
def faults(monkeypatch):
    """What goes wrong with each of the next tasks: "lost", "given up" or None."""
    planned = []

    class Driver:
        alive, cpus = True, 2

        def __init__(self, address):
            pass

        def submit(self, task):
            future, fault = Future(), planned.pop(0) if planned else None
            if fault:
                future.set_exception((ConnectionError if fault == "lost" else ChildProcessError)())
            else:
                future.set_result(perform(task))
            return future

    monkeypatch.setattr(tasks, "Driver", Driver)
    monkeypatch.setattr(tasks, "_drivers", {})
    monkeypatch.setattr(tasks, "RECONNECT_AFTER_S", (0, 0))
    return planned


def test_tasks_lost_with_the_cluster_are_sent_again(faults):
    faults += [None, "lost", "lost", None, None, "lost"]
    assert list(tasks.run_tasks("local", SQUARES)) == [(n, n * n) for n in range(20)]


@pytest.mark.parametrize(("fault", "left"), [("lost", 2), ("given up", 4)])
def test_retries_are_bounded(faults, fault, left):
    faults += [fault] * 5
    with pytest.raises(SecondreadError, match="cluster is up") as raised:
        list(tasks.run_tasks("local", SQUARES[:1]))
    assert raised.value.code is Code.UNAVAILABLE and len(faults) == left


def test_bad_input_is_reported_and_not_retried(faults):
    faults += [None, None]
    with pytest.raises(SecondreadError, match="no filter bank"):
        list(tasks.run_tasks("local", [(0, partial(bank_named, "none"))]))
    assert len(faults) == 1


def test_two_tasks_a_core_are_in_flight(faults):
    waiting = iter(SQUARES)
    next(tasks.run_tasks("local", waiting))
    assert len(list(waiting)) == len(SQUARES) - 4


def test_a_cluster_needs_a_token_and_beyond_loopback_tls():
    token = {"RAY_AUTH_TOKEN_PATH": __file__}
    files = dict.fromkeys(
        ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY"), __file__
    )
    for address in ("127.0.0.1:6379", "localhost:6379", "ray://[::1]:10001"):
        require_credentials(address, token)
        with pytest.raises(SecondreadError, match="token"):
            require_credentials(address, {})
    require_credentials("ray://head.invalid:10001", token | files | {"RAY_USE_TLS": "1"})
    for partly in ({}, files, {"RAY_USE_TLS": "1"}):
        with pytest.raises(SecondreadError, match="needs TLS"):
            require_credentials("head.invalid:6379", token | partly)


@pytest.mark.parametrize("address", ["auto", "head", "head:port", "http://head:1", ":6379"])
def test_malformed_address_is_refused(address):
    with pytest.raises(SecondreadError, match="not a Ray address"):
        require_credentials(address, {})
