import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from secondread.serving import library_threads


def test_one_session_ending_leaves_another_on_one_thread(monkeypatch):
    monkeypatch.setattr(library_threads, "_holders", set())
    monkeypatch.setattr(library_threads, "_limits", [])

    def threads():
        np.ones((2, 2)) @ np.ones(2)
        return {one["num_threads"] for one in threadpool_info() if "numpy" in one["filepath"]}

    with threadpool_limits(2):
        library_threads.hold_to_one("first")
        library_threads.hold_to_one("second")
        library_threads.release("first")
        assert threads() == {1}
        library_threads.release("second")
        assert threads() == {2}
