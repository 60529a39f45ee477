import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from secondread_gateway.shared_reads import SharedReads


def test_callers_share_reads_and_none_gets_one_that_began_before_it_came():
    shared, clock, reads = SharedReads(), itertools.count(), []
    together = threading.Barrier(20)

    def read():
        reads.append(began := next(clock))
        time.sleep(0.02)
        return began

    def call(_):
        together.wait()
        return all(next(clock) < shared.get("key", read) for _ in range(5))

    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(call, range(20)))
    assert len(reads) < 100 and not shared._running and not shared._next


def test_a_read_that_fails_is_not_remembered():
    shared = SharedReads()
    with pytest.raises(ZeroDivisionError):
        shared.get("key", lambda: 1 / 0)
    assert shared.get("key", lambda: 1) == 1
