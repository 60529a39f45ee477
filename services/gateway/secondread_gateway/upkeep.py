"""What a deployed gateway does by the clock."""

import logging
import threading
from collections.abc import Callable

from secondread.serving.logs import as_error, log


def repeat(task: Callable[[], None], every_s: float, stopping: threading.Event) -> None:
    """Run a task now and then again and again, on a thread of its own."""

    def keep_on() -> None:
        while not stopping.is_set():
            try:
                task()
            except Exception as error:
                log("upkeep failed", logging.WARNING, code=as_error(error).code.value)
            stopping.wait(every_s)

    threading.Thread(target=keep_on, daemon=True).start()
