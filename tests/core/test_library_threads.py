from concurrent.futures import ThreadPoolExecutor

import numpy as np
from threadpoolctl import OpenBLASController, threadpool_info, threadpool_limits

from secondread.serving import library_threads


def test_blas_keeps_to_one_thread_until_the_last_session_ends_whichever_thread_asks(monkeypatch):
    monkeypatch.setattr(library_threads, "_holders", set())
    monkeypatch.setattr(library_threads, "_limits", [])

    def threads():
        np.ones((2, 2)) @ np.ones(2)
        return {one["num_threads"] for one in threadpool_info() if "numpy" in one["filepath"]}

    OpenBLASController.clear_controlling_thread(force=True)
    with threadpool_limits(2), ThreadPoolExecutor(1) as handler:
        assert threads() == {2}
        handler.submit(library_threads.hold_to_one, "first").result()
        assert threads() == {1}
        library_threads.hold_to_one("second")
        library_threads.release("first")
        assert threads() == {1}
        handler.submit(library_threads.release, "second").result()
        assert threads() == {2}
