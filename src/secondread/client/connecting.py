"""`secondread.connect`: a session with a server, or with the five services in this process."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import grpc
from platformdirs import user_data_path

from secondread import rpc
from secondread.client.connection import Connection
from secondread.client.runner import Runner, Tell
from secondread.client.session import Session
from secondread.errors import SecondreadError
from secondread.folders import can_write, private_temporary_folder
from secondread.store import FolderStore
from secondread.store.usage import prune

CACHE_GB = 10
_PRUNE_AFTER_S = 10
_PRUNE_EVERY_S = 3600


def connect(
    server: str | None = None,
    *,
    token: str | None = None,
    ca_file: str | Path | None = None,
    store: str | Path | None = None,
    ray: str | None = None,
    threads: int | None = None,
    progress: Tell | None = None,
    fallback_mpp: float | None = None,
) -> Session:
    """Open a session. Close it when done, or use it in a `with` block.

    Each of the first six parameters, if not given, comes from its `SECONDREAD_*` variable.

    Args:
        server: A gateway's `HOST:PORT`. With none, the services run in this process.
        token: The caller's token for that gateway.
        ca_file: The certificate of the authority that signed the gateway's.
        store: The folder of the local store.
        ray: Where to run textons on Ray: "local", or a cluster's address.
        threads: The calls that each local service runs at once. By default, every core.
        progress: Called with a name and its job, whenever the job changes.
        fallback_mpp: Micrometres per pixel for files that state none. It overrides nothing.

    Example:
        >>> import secondread
        >>> with secondread.connect(store="another-store") as session:
        ...     list(session.jobs.list())
        []
    """
    with ExitStack() as stack:
        if server := server or _variable("SERVER"):
            channel = _secure_channel(
                server, token or _variable("TOKEN"), ca_file or _variable("CA_FILE")
            )
            connection = Connection(stack.enter_context(channel))
        else:
            from secondread.serving.capacity import default_threads
            from secondread.serving.embedded import embedded_gateway

            local = stack.enter_context(_kept_in_bounds(local_store(store)))
            threads = threads or int(_number("THREADS", default_threads())) or 1
            channel = stack.enter_context(embedded_gateway(local, threads, ray or _variable("RAY")))
            connection = Connection(channel, local)
        runner = Runner(connection, progress or (lambda name, job: None), fallback_mpp)
        return Session(runner, stack.pop_all().close)


def local_store(folder: str | Path | None = None) -> FolderStore:
    folder = folder or _variable("STORE") or _default_store()
    if "://" in str(folder):
        raise SecondreadError("--store is a folder. A bucket is reached through --server.")
    return FolderStore(Path(folder))


def _default_store() -> Path:
    folder = user_data_path("secondread") / "store"
    if not can_write(folder):
        folder = private_temporary_folder() / "store"
        print(
            f"The home folder cannot be written to, so the store is {folder}, which may not last. "
            "To keep models and cases, give --store.",
            file=sys.stderr,
        )
    return folder


def cache_limit_bytes() -> int:
    return round(_number("CACHE_GB", CACHE_GB) * 1e9)


@contextmanager
def _kept_in_bounds(store: FolderStore) -> Iterator[FolderStore]:
    """Pruning walks the whole store, so a short run does it only now and then."""
    started, limit = time.time(), cache_limit_bytes()
    yield store
    last, now = store.stat("pruned"), time.time()
    due = not last or now - last.modified > _PRUNE_EVERY_S or now - started > _PRUNE_AFTER_S
    if due or limit < CACHE_GB * 1e9:
        prune(store, limit)
        store.put("pruned", b"")


def _secure_channel(server: str, token: str, ca_file: str | Path) -> grpc.Channel:
    try:
        authority = Path(ca_file).read_bytes() if ca_file else None
    except OSError as error:
        raise SecondreadError(f"SECONDREAD_CA_FILE cannot be read: {error.strerror}.") from None
    credentials = grpc.ssl_channel_credentials(authority)
    if token := token.strip():
        bearer = grpc.access_token_call_credentials(token)
        credentials = grpc.composite_channel_credentials(credentials, bearer)
    return grpc.secure_channel(server, credentials, rpc.CHANNEL_OPTIONS)


def _variable(name: str) -> str:
    return os.environ.get(f"SECONDREAD_{name}", "")


def _number(name: str, default: float) -> float:
    text = _variable(name) or str(default)
    if not text.replace(".", "", 1).isdecimal():
        raise SecondreadError(f"SECONDREAD_{name} must be a number, such as {default}.")
    return float(text)
