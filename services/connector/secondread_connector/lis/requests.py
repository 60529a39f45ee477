"""Orders, cancellations and signed-out results, as requests to the gateway."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from secondread.limits import MAX_CASE_SLIDES
from secondread.v1.cases_pb2 import CancelOrderRequest, OpenCaseRequest, SignOutCaseRequest
from secondread_connector.lis import counts
from secondread_connector.lis.context import context_for
from secondread_connector.lis.positions import positions
from secondread_connector.lis.reading import Group, Message, Refusal, Segment
from secondread_connector.lis.results import CODING_SYSTEM
from secondread_connector.settings import Settings, listed

ORDERS, RESULTS = ("OML", "ORM"), ("ORU", "OUL")
MAX_GROUPS = 5 * MAX_CASE_SLIDES

_OPENING, _CANCELLING = ("NW", "XO", "XX", "SC", "SN", "CH"), ("CA", "OC", "CR", "DC", "OD")
_CANCELLED_STATUSES = ("CA", "DC")
_URGENT = ("S", "A")
_SIGNED = ("F", "C")
_CODED = ("CE", "CWE", "CNE", "CF")
_WITHDRAWN = ("D", "W", "X")


@dataclass
class SignOut:
    request: SignOutCaseRequest
    patient_id: str


Request = OpenCaseRequest | CancelOrderRequest | SignOut


def requests_in(message: Message, settings: Settings) -> Sequence[Request]:
    """All that a message asks for, in its order, so that a fault in any part stores none."""
    kind = message.header.text(9)
    if kind not in ORDERS + RESULTS:
        raise Refusal(200, f"MSH-9 must be one of {', '.join(ORDERS + RESULTS)}.")
    if not message.header.text(12).startswith("2."):
        raise Refusal(203, "MSH-12 must be a version 2.x.")
    if not message.header.text(10):
        raise Refusal(101, "MSH-10, the control id, is empty.")
    if sum(segment.name in ("ORC", "OBR", "SPM") for segment in message.segments) > 3 * MAX_GROUPS:
        raise Refusal(104, f"The message has more than {MAX_GROUPS:,} orders or specimens.")
    groups, room = [], 100 * MAX_GROUPS
    for group in message.groups():  # Each repeats the segments above it.
        groups.append(group)
        if (room := room - len(group.segments)) < 0:
            raise Refusal(104, "The message has too many segments for its number of specimens.")
    return _orders(groups, settings) if kind in ORDERS else _sign_outs(groups, settings)


def _accession(group: Group, settings: Settings) -> str:
    found = set(group.texts(settings.accession_field))
    if len(found) != 1:
        fault = "several accessions" if found else "no accession"
        raise Refusal(101, f"There is {fault} in {settings.accession_field} (ACCESSION_FIELD).")
    return found.pop()


def _time(group: Group, where: str, settings: Settings) -> datetime:
    time = group.time(where, settings.time_zone)
    if time is None:
        raise Refusal(101, f"There is no time in {where}.")
    return time


def _orders(groups: Sequence[Group], settings: Settings) -> Sequence[Request]:
    """An order's slides are stored in one request, so that its case never looks complete early."""
    opened: dict[tuple[str, str, str], OpenCaseRequest] = {}
    counted: dict[tuple[str, str, str], dict[Segment, list[Group]]] = {}
    cancelled = []
    for group in groups:
        accession, order_id = _accession(group, settings), group.text(settings.order_field)
        control, time = group.text("ORC-1"), _time(group, "MSH-7", settings)
        slide_ids = group.texts(settings.slide_field)
        if control in _CANCELLING or group.text("ORC-5") in _CANCELLED_STATUSES:
            cancel = CancelOrderRequest(accession=accession, order_id=order_id, slide_ids=slide_ids)
            cancel.time.FromDatetime(time)
            cancelled.append(cancel)
        elif control in _OPENING:
            patient = group.text(settings.patient_field)
            request = OpenCaseRequest(accession=accession, patient_id=patient)
            order = opened.setdefault(key := (accession, order_id, patient), request).order
            order.order_id = order_id
            order.time.FromDatetime(time)
            order.context = order.context or context_for(group, settings.name, patient)
            order.urgent |= group.text(settings.priority_field) in _URGENT
            if holder := counts.holder_of_count(group, settings, slide_ids):
                counted.setdefault(key, {}).setdefault(holder, []).append(group)
            for slide_id in slide_ids:
                order.slides.add(
                    specimen_id=group.text(settings.specimen_field),
                    slide_id=slide_id,
                    stain=group.texts(settings.stain_field, coded=True),
                    site=group.texts(settings.site_field, coded=True),
                )
        else:
            raise Refusal(103, f"ORC-1 must be one of {', '.join(_OPENING + _CANCELLING)}.")
    for key, holders in counted.items():
        counts.expect(opened[key].order, holders, settings)
    return [*opened.values(), *cancelled]


def _sign_outs(groups: Sequence[Group], settings: Settings) -> Sequence[Request]:
    """A case's diagnosis is all its groups' codes, so each must be signed."""
    by_accession: dict[str, list[Group]] = {}
    for group in groups:
        if group.text(settings.status_field) not in _SIGNED:
            raise Refusal(
                103, f"Only a signed-out result is stored: {settings.status_field} must be F or C."
            )
        by_accession.setdefault(_accession(group, settings), []).append(group)
    found = []
    for accession, parts in by_accession.items():
        codes = list(dict.fromkeys(code for part in parts for code in _diagnoses(part, settings)))
        if not codes:
            raise Refusal(
                101,
                f"There is no diagnosis in {settings.diagnosis_field} (DIAGNOSIS_FIELD, "
                "DIAGNOSIS_OBSERVATIONS).",
            )
        request = SignOutCaseRequest(accession=accession, codes=codes, keep_unknown_codes=True)
        times = (_time(part, settings.signed_time_field, settings) for part in parts)
        request.time.FromDatetime(max(times))
        sent = parts[0].text("MSH-10").encode() + request.SerializeToString(deterministic=True)
        request.request_id = hashlib.sha256(sent).hexdigest()
        found.append(SignOut(request, parts[0].text(settings.patient_field)))
    return found


def _diagnoses(group: Group, settings: Settings) -> Iterator[str]:
    """Our own observations, which an LIS may repeat in its report, are never a diagnosis."""
    wanted = listed(settings.diagnosis_observations)

    def counts(observation: Segment) -> bool:
        if observation.text(3, 3) == CODING_SYSTEM or observation.text(11) in _WITHDRAWN:
            return False
        return observation.text(3) in wanted if wanted else observation.text(2) in _CODED

    for at in positions(settings.diagnosis_field):
        for segment in group.named(at.segment):
            if at.segment != "OBX" or counts(segment):
                yield from segment.texts(at)
