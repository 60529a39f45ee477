"""What a page costs the store does not depend on the number of cases."""

import threading

from secondread.v1 import cases_pb2 as pb
from tests.desk.laboratory import Reader, desk, laboratory
from tests.gateway.front_desk import MemoryStore
from tests.gateway.many_cases import fill

_KEYS_A_LISTING = 1000  # As in S3.


class CountingStore(MemoryStore):
    """Counts the requests that the gateway's handlers make, and not those of its upkeep."""

    requests = 0

    def _count(self):
        self.requests += threading.current_thread().name.startswith("gateway_")

    def read(self, key):
        self._count()
        return super().read(key)

    def stat(self, key):
        self._count()
        return super().stat(key)

    def _write_if(self, key, data, condition):
        self._count()
        return super()._write_if(key, data, condition)

    def list(self, prefix, after=""):
        self._count()
        held = self.objects.copy()
        keys = sorted(key for key in held if key.startswith(prefix) and key > after)
        for number, key in enumerate(keys, start=1):
            yield held[key][1]
            if number % _KEYS_A_LISTING == 0:
                self._count()


def test_the_worklist_and_a_tile_take_as_many_requests_at_10_000_cases_as_at_100(tmp_path):
    store, counts = CountingStore(), {}
    with laboratory(store, tmp_path) as lab:
        case, reader = lab.case("A real one"), Reader(desk(lab.stub))
        paths = ["/", "/?view=all", f"/cases/{case.id}/slides/1/report/0-0-1.jpg"]

        def requests(path):
            before = store.requests
            assert reader.get(path).status_code == 200
            return store.requests - before

        for size in (100, 10_000):
            fill(store, size - 1)
            assert f"{size:,} cases" in reader.page("/?view=all").select_one("#total").text
            # Now and then a request also checks the session, or audits a minute's tiles.
            counts[size] = [min(requests(path) for _ in range(3)) for path in paths]
            lab.stub.ReviewCase(pb.ReviewCaseRequest(id=case.id, review={"label": "benign"}))
            assert requests("/") <= counts[size][0] + 2
    assert counts[100] == counts[10_000] and all(counts[100])
