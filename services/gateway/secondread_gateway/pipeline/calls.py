"""Calls to the workers, with deadlines and bounded retries."""

import threading
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any

import grpc

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.serving.service import JOB_HEADER, LANE_HEADER, LANES

if TYPE_CHECKING:
    from secondread_gateway.pipeline.run import Run

_DEADLINE_S = 1800
_FITTING_DEADLINE_S = 12 * 3600
_FITTING = ("Fit", "FitCodebook", "FitSegmenter")
_CRASHES = 4
_PAUSES_S = (0.2, 0.5, 1, 2, 4, 8, 15, 30)


class Workers:
    """One for each gateway. It keeps a call that kills workers from taking others down with it.

    A crash breaks every call in flight on that replica, and does not say which was the cause. So
    broken calls are tried again one at a time, and only one that goes on breaking is blamed.
    """

    def __init__(self, channels: Mapping[str, Callable[[], grpc.Channel]]) -> None:
        self._channels = channels
        self._alone = {(name, lane): threading.Lock() for name in channels for lane in LANES}

    def channel(self, name: str, run: "Run") -> Any:
        """What a generated stub needs of a channel, making its calls on behalf of `run`."""
        workers = self

        class Retrying:
            def unary_unary(self, path: str, **codecs: Any) -> Callable[[Any], Any]:
                return lambda request: workers._call(name, run, path, codecs, request)

        return Retrying()

    def _call(self, name: str, run: "Run", path: str, codecs: dict[str, Any], request: Any) -> Any:
        crashes, pauses = 0, iter(_PAUSES_S)
        while True:
            try:
                with self._alone[name, run.lane] if crashes else nullcontext():
                    future = (
                        self._channels[name]()
                        .unary_unary(path, **codecs)
                        .future(
                            request,
                            timeout=_FITTING_DEADLINE_S if path.endswith(_FITTING) else _DEADLINE_S,
                            metadata=((JOB_HEADER, run.id), (LANE_HEADER, run.lane)),
                            wait_for_ready=True,
                        )
                    )
                    return run.wait_for(future)
            except grpc.RpcError as failure:
                broken = not rpc.was_answered(failure) and failure.code() in _BROKEN
                crashes += broken
                if crashes == _CRASHES:
                    raise SecondreadError(
                        f"The {name} service stopped each time that it was given this. The file "
                        "may be damaged, or need more memory than the service has.",
                        Code.INTERNAL,
                    ) from None
                error = rpc.from_status(failure)
                pause = next(pauses, None)
                if error.code not in (Code.UNAVAILABLE, Code.BUSY) or pause is None:
                    raise error from None
                if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    raise error from None
                run.stopped.wait(pause)


_BROKEN = (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.CANCELLED, grpc.StatusCode.INTERNAL)
