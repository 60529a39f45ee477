"""The five servers in this process, on Unix sockets in a private folder."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import grpc

from secondread import rpc
from secondread.serving.server import build_service, make_server
from secondread.serving.service import SERVICES, WORKERS, Policy, Site
from secondread.serving.workspace import Workspace
from secondread.store import Store

_LONGEST_FOLDER = 60  # A socket's whole path must be under 104 characters.


@contextmanager
def embedded_gateway(store: Store, threads: int, ray_address: str) -> Iterator[grpc.Channel]:
    """A channel to a gateway that runs the jobs sent to it, and no others in the store."""
    parent = None if len(tempfile.gettempdir()) < _LONGEST_FOLDER else "/tmp"
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="secondread-", dir=parent))
        addresses = {name: f"unix:{folder}/{name}" for name in SERVICES}
        channels = {
            name: grpc.insecure_channel(address, rpc.CHANNEL_OPTIONS)
            for name, address in addresses.items()
        }
        site = Site(
            store,
            Workspace(store, ray_address=ray_address),
            threads,
            Policy(embedded=True, parallel_calls=threads + 1, analysis_slots=threads + 1),
            {name: partial(channels.__getitem__, name) for name in WORKERS},
        )
        services = {name: build_service(name, site) for name in reversed(SERVICES)}
        for name, service in services.items():
            server = make_server(name, service, lambda context, role: "local")
            server.add_insecure_port(addresses[name])
            server.start()
            stack.callback(server.stop, None)
            stack.callback(service.stop)
        for channel in channels.values():
            stack.enter_context(channel)  # Closed before its server, or gRPC complains on stderr.
        for service in services.values():
            service.start()
            stack.callback(service.drain)
        yield channels["gateway"]
