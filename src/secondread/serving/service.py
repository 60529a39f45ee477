"""What a service's entry point is given, and what it gives back."""

import importlib
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, partial
from typing import Any

import grpc
from google.protobuf.descriptor import ServiceDescriptor

from secondread.errors import Code, SecondreadError
from secondread.serving import library_threads
from secondread.serving.turns import Turns
from secondread.serving.workspace import Workspace
from secondread.store import Store

WORKERS = ("segmenter", "featurizer", "texton", "classifier")
SERVICES = ("gateway", *WORKERS)
LANE_HEADER, JOB_HEADER = "secondread-lane", "secondread-job"
LANES = ("analysis", "research")
"""Each lane has its own job slots and worker threads, so training never holds up a case."""
ALONE_HEADER = "secondread-alone"
"""Asks a worker to run a call with no other. The worker sends it back as that call begins."""
PERSON_HEADER = "secondread-person"
"""The percent-encoded name of the person whom a service is calling for."""
FITTING = ("Fit", "FitCodebook", "FitSegmenter")
"""The methods that may take hours."""


@dataclass(frozen=True)
class Policy:
    """How a gateway runs jobs and keeps data. A retention of None is for ever."""

    embedded: bool = False
    parallel_calls: int = 16
    analysis_slots: int = 4
    research_slots: int = 1
    max_queued: int = 1000
    lease_s: float = 30
    keep_caches_days: float | None = 30
    keep_uploads_days: float | None = None
    keep_results_days: float | None = None
    keep_audit_days: float | None = None
    web: str = ""
    """The desk's URL, for links to cases."""


@dataclass(frozen=True)
class Site:
    """Where a service runs. `channels` gives each worker's current channel, for the gateway."""

    store: Store
    workspace: Workspace
    threads: int
    policy: Policy = field(default_factory=Policy)
    channels: Mapping[str, Callable[[], grpc.Channel]] = field(default_factory=dict)


@dataclass(frozen=True)
class Call:
    """Who is calling, and whether they still are. `alone` is set if the call is to run alone."""

    caller: str
    method: str
    lane: str
    active: Callable[[], bool]
    alone: Callable[[], None] | None = None
    """Tells the caller that it now begins."""
    person: str = ""
    """Whom the caller acts for, if it says."""


Handler = Callable[[Any, Call], Any]


@dataclass(frozen=True)
class Service:
    """A handler for each method. `roles` names the role that each needs of a caller's token."""

    descriptor: ServiceDescriptor
    handlers: Mapping[str, Handler]
    roles: Mapping[str, str] = field(default_factory=dict)
    start: Callable[[], None] = lambda: None
    drain: Callable[[], None] = lambda: None
    """Runs once no new call is taken, while those in hand finish."""
    stop: Callable[[], None] = lambda: None


_importing = threading.Lock()


def worker(descriptor: ServiceDescriptor, site: Site, package: str, **stages: str) -> Service:
    """A service whose methods are "module:function" in `package`, imported when first called.

    Each lane runs `site.threads` calls at a time, each on one thread.
    """
    turns = Turns(site.threads)

    @cache
    def load(stage: str) -> Callable[[Any, Workspace], Any]:
        module, function = stage.split(":")
        with _importing:
            loaded = importlib.import_module(f"{package}.{module}")
            library_threads.hold_to_one(turns)
        return getattr(loaded, function)  # type: ignore[no-any-return]

    def handle(stage: str, request: Any, call: Call) -> Any:
        with turns.taken(call.lane, bool(call.alone), call.method in FITTING):
            if not call.active():
                raise SecondreadError("The caller has gone.", Code.CANCELLED)
            handler = load(stage)
            if call.alone:
                call.alone()
            with site.workspace.call():
                return handler(request, site.workspace)

    def stop() -> None:
        library_threads.release(turns)
        site.workspace.close_slides()

    handlers = {name: partial(handle, stage) for name, stage in stages.items()}
    return Service(descriptor, handlers, stop=stop)
