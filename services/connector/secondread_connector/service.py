"""`secondread connector`: the HL7 listener, and the tasks that send results and take slides."""

import logging
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol

from secondread.errors import SecondreadError
from secondread.serving.logs import as_error, log, log_json_to_stderr
from secondread.serving.monitoring import port_in_use, serve_monitoring, stop_signal
from secondread.serving.tls import Identity
from secondread_connector import metrics
from secondread_connector.gateway import Gateway, open_channel
from secondread_connector.lease import Lease
from secondread_connector.lis import intake, mllp
from secondread_connector.lis.outbox import Outbox
from secondread_connector.settings import Settings, listed
from secondread_connector.slides.orders import take_announced
from secondread_connector.slides.scans import Source
from secondread_connector.slides.watcher import Watcher

_LAST_S = 10


class Work(Protocol):
    def step(self, leading: Callable[[], bool]) -> None: ...


def run() -> None:
    """Run until SIGTERM or SIGINT. Whatever is cut short is done again, by any replica."""
    settings = Settings.from_environment()
    sources, identity = open_sources(settings), Identity(settings.tls_dir, mutual=False)
    try:
        mllp.tls_context(settings, ssl.Purpose.CLIENT_AUTH)
    except OSError as error:
        raise SecondreadError(
            f"The LIS's authority cannot be read ({error}). Set SECONDREAD_CONNECTOR_LIS_CA_FILE."
        ) from None
    log_json_to_stderr()
    stopping = stop_signal()
    gateway = Gateway(open_channel(settings), settings.name)
    try:
        listener = mllp.Listener(
            settings, partial(intake.answer, gateway=gateway, settings=settings)
        )
    except OSError:
        raise port_in_use(settings.port, "CONNECTOR_PORT") from None
    threading.Thread(target=listener.serve_forever, daemon=True).start()

    lease = Lease(gateway, settings.lease_s)
    tasks = {"results": Task(lease, partial(Outbox, gateway, settings), stopping)}
    for name, source in sources.items():
        tasks[name] = Task(lease, partial(Watcher, source, name, gateway, settings), stopping)

    def hasten(ordered: set[str]) -> None:
        for task in tasks.values():
            if isinstance(work := task.work, Watcher):
                work.hasten(ordered)

    def keep_up() -> None:
        identity.refresh()
        lease.renew()
        if lease.held():
            take_announced(gateway, hasten)
        else:
            metrics.leave_to_the_leader()

    rounds = [(name, task.step, settings.poll_s) for name, task in tasks.items()]
    rounds.append(("gateway", keep_up, min(settings.poll_s, settings.lease_s / 3)))
    threads = [
        threading.Thread(target=repeat, args=(*one, stopping), daemon=True) for one in rounds
    ]
    for thread in threads:
        thread.start()
    serve_monitoring(
        settings.host, settings.metrics_port, lambda: all(map(threading.Thread.is_alive, threads))
    )
    log("serving", service="connector", port=settings.port)
    while not stopping.wait(0.5):  # A signal that another thread takes wakes no endless wait.
        pass
    listener.shutdown()
    for thread in threads[0], threads[-1]:  # A result in flight is better not sent twice.
        thread.join(_LAST_S)
    with suppress(SecondreadError):
        lease.release()


class Task:
    """Work for the lease's holder, which starts afresh from the store in each term."""

    def __init__(self, lease: Lease, start: Callable[[], Work], stopping: threading.Event) -> None:
        self._lease, self._start, self._stopping, self._term = lease, start, stopping, 0
        self.work: Work | None = None

    def step(self) -> None:
        term = self._lease.term

        def leading() -> bool:
            return self._lease.held() and self._lease.term == term and not self._stopping.is_set()

        if leading():
            if self.work is None or self._term != term:
                self.work, self._term = self._start(), term
            self.work.step(leading)


def repeat(name: str, step: Callable[[], None], pause_s: float, stopping: threading.Event) -> None:
    while not stopping.is_set():
        try:
            step()
        except Exception as failure:
            metrics.TASK_UP.labels(name).set(0)
            log("task failed", logging.WARNING, task=name, code=as_error(failure).code.value)
        else:
            metrics.TASK_UP.labels(name).set(1)
        stopping.wait(pause_s)


def open_sources(settings: Settings) -> dict[str, Source]:
    """By the names of their tasks, such as "folder-1", which hold nothing of a path."""
    sources: dict[str, Source] = {}
    if settings.folders or settings.buckets:
        from secondread.store.s3 import S3Connection, S3Store
        from secondread_connector.slides.files import Bucket, Folder

        for number, folder in enumerate(listed(settings.folders), 1):
            sources[f"folder-{number}"] = Folder(folder, settings)
        for number, uri in enumerate(listed(settings.buckets), 1):
            keys = settings.s3_access_key, settings.s3_secret_key.get_secret_value()
            s3 = S3Connection(settings.s3_endpoint, *keys, settings.s3_region, settings.s3_ca_file)
            store = S3Store(s3, uri.removeprefix("s3://").partition("/")[0])
            sources[f"bucket-{number}"] = Bucket(uri, settings, store)
    if settings.dicomweb_url:
        from secondread_connector.slides.dicomweb import Archive

        sources["dicomweb"] = Archive(settings)
    return sources
