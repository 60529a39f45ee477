"""One job's calls to the workers, with deadlines and bounded retries.

A crash breaks every call in flight on that replica, and does not say which was the cause. So a
broken call is sent again to run alone, and a slide is blamed only for crashes during such calls.
"""

from collections import Counter
from collections.abc import Callable, Mapping
from functools import partial
from threading import Event
from types import SimpleNamespace
from typing import Any

import grpc

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.serving.service import ALONE_HEADER, FITTING, JOB_HEADER, LANE_HEADER

PASSING = (Code.UNAVAILABLE, Code.BUSY)
"""Failures that say nothing of the input: the job is taken again later."""

_DEADLINE_S = 1800
_FITTING_DEADLINE_S = 12 * 3600
_CRASHES_ALONE = 2
_FITTING_CRASHES = 5  # A fit cannot run alone, so it may meet all of another slide's crashes.
_PAUSES_S = (0.2, 0.5, 1, 1, 2, 4, 8, 15, 30)
_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL)


class Calls:
    def __init__(
        self, channels: Mapping[str, Callable[[], grpc.Channel]], job_id: str, lane: str
    ) -> None:
        self._channels = channels
        self._headers = ((JOB_HEADER, job_id), (LANE_HEADER, lane))
        self._in_flight: set[grpc.Future[Any]] = set()
        self._crashes: Counter[object] = Counter()
        self.stopped = Event()

    def stop(self) -> None:
        """Cancel the calls in flight, and all later ones."""
        self.stopped.set()
        for call in list(self._in_flight):
            call.cancel()

    def channel(self, service: str) -> Any:
        """What a generated stub needs of a channel."""
        return SimpleNamespace(
            unary_unary=lambda path, **codecs: partial(self._call, service, path, codecs)
        )

    def _call(self, service: str, path: str, codecs: dict[str, Any], request: Any) -> Any:
        fitting = path.rpartition("/")[2] in FITTING
        suspect = (service, request.slide.sha256) if hasattr(request, "slide") else object()
        alone, pauses = False, iter(_PAUSES_S)
        while self._crashes[suspect] < (_FITTING_CRASHES if fitting else _CRASHES_ALONE):
            method = self._channels[service]().unary_unary(path, **codecs)
            call = method.future(
                request,
                timeout=_FITTING_DEADLINE_S if fitting else _DEADLINE_S,
                metadata=self._headers + ((ALONE_HEADER, "1"),) * alone,
                wait_for_ready=True,
            )
            try:
                return self._response(call)
            except grpc.RpcError as failure:
                if failure.code() in _BROKEN and not rpc.was_answered(failure):
                    began_alone = ALONE_HEADER in dict(call.initial_metadata() or ())
                    self._crashes[suspect] += began_alone
                    alone = True
                error, pause_s = rpc.from_status(failure), next(pauses, None)
                late = failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED
                if error.code not in PASSING or pause_s is None or late:
                    raise error from None
                self.stopped.wait(pause_s)
        raise SecondreadError(
            f"The {service} service stopped each time that it was given this. The file may be "
            "damaged, or need more memory than the service has.",
            Code.INTERNAL,
        )

    def _response(self, call: "grpc.Future[Any]") -> Any:
        self._in_flight.add(call)
        try:
            if self.stopped.is_set():
                call.cancel()
            return call.result()
        except grpc.FutureCancelledError:
            raise SecondreadError("The job was stopped.", Code.CANCELLED) from None
        finally:
            self._in_flight.discard(call)
