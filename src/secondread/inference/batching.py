"""Putting several threads' images through one device together."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Batcher:
    """`run` takes up to `most` stacked images of one shape, and gives stacked outputs.

    Nobody waits for a batch to fill: it holds whatever arrived while the device was busy.
    """

    def __init__(self, run: Callable[[Array], Sequence[Array]], most: int) -> None:
        self._run, self._most = run, most
        self._waiting: dict[Future[list[Array]], Array] = {}
        self._listing, self._device = threading.Lock(), threading.Lock()

    def __call__(self, image: Array) -> list[Array]:
        own: Future[list[Array]] = Future()
        with self._listing:
            self._waiting[own] = image
        while not own.done():
            with self._device:
                if not own.done():
                    self._run_batch(image.shape)
        return own.result()

    def _run_batch(self, shape: tuple[int, ...]) -> None:
        with self._listing:
            alike = [future for future, image in self._waiting.items() if image.shape == shape]
            batch = {future: self._waiting.pop(future) for future in alike[: self._most]}
        try:
            outputs = self._run(np.stack(list(batch.values())))
        except BaseException as error:
            for future in batch:
                future.set_exception(error)
        else:
            for index, future in enumerate(batch):
                future.set_result([output[index] for output in outputs])
