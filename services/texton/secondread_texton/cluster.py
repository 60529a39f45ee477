"""One node of a Ray cluster on loopback, in the foreground until SIGTERM.

    export RAY_AUTH_TOKEN_PATH=token.txt
    python -m secondread_texton.cluster head --port 6379
    python -m secondread_texton.cluster worker --port 6379 --cpus 2

Each prints `ready 127.0.0.1:PORT` once it is up. The head runs no tasks unless given `--cpus`. A
worker waits for its head, and joins again when the head is restarted.
"""

import argparse
import os
import signal
import socket
import sys
import tempfile
import time
from pathlib import Path

from secondread.errors import SecondreadError
from secondread_texton import ray_environment
from secondread_texton.ray_environment import LOOPBACK, OBJECT_STORE_BYTES

_VITAL = ("raylet", "gcs_server")
_HEAD_SETTINGS = {"health_check_period_ms": 1000, "gcs_rpc_server_reconnect_timeout_s": 10}


def main() -> None:
    parser = argparse.ArgumentParser(
        "python -m secondread_texton.cluster",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("role", choices=("head", "worker"))
    parser.add_argument("--port", type=int, default=6379, help="the head's port on 127.0.0.1")
    parser.add_argument("--cpus", type=int, help="tasks at a time (head: 0; worker: every core)")
    options = parser.parse_args()
    try:
        ray_environment.require_credentials(f"{LOOPBACK}:{options.port}")
    except SecondreadError as error:
        parser.error(error.message)
    head = options.role == "head"
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    with tempfile.TemporaryDirectory(prefix="ray-", ignore_cleanup_errors=True) as scratch:
        ray_environment.confine(Path(scratch))
        while not head and not _listening(options.port):
            time.sleep(0.25)
        _run_node(head, options.port, (options.cpus or 0) if head else options.cpus, scratch)
    if head:
        sys.exit("The Ray head has stopped.")
    # Ray keeps its cluster's identity in the process, so joining again takes a new one.
    os.execv(sys.executable, sys.orig_argv)


def _listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _run_node(head: bool, port: int, cpus: int | None, scratch: str) -> None:
    """`ray start` will not join a head on loopback, so this builds the node that it would.

    It is the one use of Ray's private API: the public one would listen on the network.
    """
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    address = f"{LOOPBACK}:{port}"
    role = (
        {"gcs_server_port": port, "_system_config": _HEAD_SETTINGS}
        if head
        else {"gcs_address": address}
    )
    parameters = RayParams(
        node_ip_address=LOOPBACK,
        num_cpus=cpus,
        num_gpus=0,
        object_store_memory=OBJECT_STORE_BYTES,
        temp_dir=scratch,
        include_dashboard=False,
        include_log_monitor=False,
        no_monitor=True,
        **role,
    )
    node = Node(parameters, head=head, shutdown_at_exit=False, spawn_reaper=True)
    try:
        print(f"ready {address}", flush=True)
        while not any(name in _VITAL for name, _ in node.dead_processes()):
            time.sleep(0.25)
    finally:
        node.kill_all_processes(check_alive=False, allow_graceful=True)


if __name__ == "__main__":
    main()
