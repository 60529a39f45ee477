"""The settings under which Ray is safe in a hospital: authenticated, and contacting nothing.

Left alone, Ray reports usage, asks cloud metadata addresses where it is, finds its own address by
way of a public DNS server, and runs anyone's code.
"""

import os
import site
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from secondread.addresses import is_loopback
from secondread.errors import Code, SecondreadError

LOOPBACK = "127.0.0.1"
OBJECT_STORE_BYTES = 512 * 2**20

SETTINGS = {
    "RAY_AUTH_MODE": "token",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On any system, this keeps a node on loopback.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # Or the current folder is uploaded to the cluster.
    "RAY_enable_metrics_collection": "0",
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
}
_TLS_FILES = ("RAY_TLS_CA_CERT", "RAY_TLS_SERVER_CERT", "RAY_TLS_SERVER_KEY")


def confine(scratch: Path) -> None:
    """Set up this process, and so all that Ray starts from it. Call it before importing ray."""
    # With this file in its home, Ray does not ask which cloud it is in.
    (scratch / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    os.environ.update(SETTINGS, PYTHONUSERBASE=site.getuserbase(), HOME=str(scratch))


def host_and_port(address: str) -> tuple[str, int]:
    """Of `HOST:PORT` or `ray://HOST:PORT`."""
    try:
        parts = urlsplit(f"//{address.removeprefix('ray://')}")
        if parts.hostname and parts.port and not parts.path:
            return parts.hostname, parts.port
    except ValueError:
        pass
    raise SecondreadError(
        f"{address!r} is not a Ray address. Give --ray local, HOST:PORT or ray://HOST:PORT."
    )


def require_credentials(address: str, environment: Mapping[str, str] = os.environ) -> None:
    """A cluster is joined with a token, and beyond loopback with TLS too."""
    host, _ = host_and_port(address)
    if not (environment.get("RAY_AUTH_TOKEN") or _is_file(environment, "RAY_AUTH_TOKEN_PATH")):
        raise SecondreadError(
            "Ray needs the cluster's token. Set RAY_AUTH_TOKEN_PATH to a file that holds it.",
            Code.NOT_READY,
        )
    encrypted = environment.get("RAY_USE_TLS", "").lower() in ("1", "true")
    if encrypted or not is_loopback(host):
        missing = [name for name in _TLS_FILES if not _is_file(environment, name)]
        if missing or not encrypted:
            raise SecondreadError(
                f"Ray at {address} needs TLS. Set RAY_USE_TLS=1, and name a file in each of "
                f"{', '.join(_TLS_FILES)}.",
                Code.NOT_READY,
            )


def _is_file(environment: Mapping[str, str], name: str) -> bool:
    return Path(environment.get(name, "")).is_file()
