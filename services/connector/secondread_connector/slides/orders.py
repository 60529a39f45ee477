"""What the replica that stores an order tells the one that holds slides."""

import hashlib
import secrets
from collections.abc import Callable, Sequence

from secondread.v1.cases_pb2 import Case, Order
from secondread_connector.gateway import Gateway


def digest(*texts: str) -> str:
    """A key for state that may outlive a case, and so must name nothing."""
    return hashlib.sha256(repr(texts).encode()).hexdigest()


def announce(gateway: Gateway, case: Case, order: Order, by_slide_id: bool) -> None:
    slide_ids = [slide.slide_id for slide in order.slides if slide.slide_id and by_slide_id]
    for key in map(digest, slide_ids):
        while True:
            state = gateway.get("barcodes", key)
            entered = case.id.encode() in state.value.split()
            value = b" ".join([*state.value.split()[-99:], case.id.encode()])
            if entered or gateway.swap("barcodes", key, value, state.version):
                break
    names = " ".join(map(digest, [case.accession, *slide_ids]))
    gateway.put("ordered", secrets.token_hex(8), names.encode())


def take_announced(gateway: Gateway, hasten: Callable[[set[str]], None]) -> None:
    """Pass on the `digest` of each accession and slide id announced since the last call."""
    states = gateway.states("ordered")
    if states:
        hasten({name for state in states for name in state.value.decode().split()})
    for state in states:
        gateway.delete("ordered", state.key)


def cases_with_slide(gateway: Gateway, slide_id: str) -> Sequence[Case]:
    case_ids = gateway.get("barcodes", digest(slide_id)).value.decode().split()
    return [case for case_id in case_ids if (case := gateway.case(case_id=case_id))]
