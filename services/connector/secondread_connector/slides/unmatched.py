"""The gateway's list of slides that wait for an order or a person, as this connector uses it."""

import time
from collections.abc import Sequence

from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread_connector import metrics
from secondread_connector.gateway import Gateway

_REST_PER_READ = 20  # A long list is read less often, so that reading costs little.


class UnmatchedList:
    """The slides of one source."""

    def __init__(self, gateway: Gateway, source: str, task: str) -> None:
        self._gateway, self._source, self._task = gateway, source, task
        self.slides: dict[str, pb.UnmatchedSlide] = {}
        self._next_read = 0.0

    def refresh(self) -> None:
        if (started := time.monotonic()) >= self._next_read:
            gateway = self._gateway
            pages = gateway.pages(gateway.stub.ListUnmatchedSlides, pb.ListUnmatchedSlidesRequest())
            everything = [slide for page in pages for slide in page.slides]
            self.slides = {one.key: one for one in everything if one.source == self._source}
            self._next_read = started + _REST_PER_READ * (time.monotonic() - started)

    def put(self, key: str, name: str, reason: str, candidates: Sequence[str]) -> None:
        slide = pb.UnmatchedSlide(
            key=key, source=self._source, name=name, reason=reason, candidates=candidates
        )
        request = pb.PutUnmatchedSlideRequest(slide=slide, only_if_listed=key in self.slides)
        try:
            self.slides[key] = self._gateway.call(self._gateway.stub.PutUnmatchedSlide, request)
        except SecondreadError as error:
            if error.code != Code.NOT_FOUND:
                raise
            self.slides.pop(key, None)  # It went with its case, since the list was read.

    def remove(self, key: str) -> None:
        request = pb.DeleteUnmatchedSlideRequest(key=key)
        self._gateway.call(self._gateway.stub.DeleteUnmatchedSlide, request)
        self.slides.pop(key, None)

    def count(self) -> None:
        listed = [slide.create_time.seconds for slide in self.slides.values()]
        metrics.UNMATCHED.labels(self._task).set(len(listed))
        metrics.OLDEST_UNMATCHED.labels(self._task).set(time.time() - min(listed) if listed else 0)
