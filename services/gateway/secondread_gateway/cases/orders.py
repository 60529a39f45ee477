"""A case's orders, and which of the slides that they name are still to come."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from google.protobuf.timestamp_pb2 import Timestamp

from secondread.v1.cases_pb2 import Case, CaseSettings, CaseSlide, Order, OrderedSlide
from secondread_gateway.cases.settings import is_eligible


@dataclass(frozen=True)
class Expectation:
    """`missing` are named slides not yet submitted. `short` counts those and the unnamed ones."""

    missing: Sequence[OrderedSlide]
    short: int
    skipped: int


def add(case: Case, given: Order, settings: CaseSettings) -> None:
    """Merge an order into the one with its id. It undoes nothing that is later than its time."""
    order = next((one for one in case.orders if one.order_id == given.order_id), None)
    if order is None:
        order = case.orders.add(order_id=given.order_id)
    if not _before(given.time, order.time):
        order.slide_count = given.slide_count or (0 if order.cancelled else order.slide_count)
        order.urgent, order.cancelled = given.urgent, False
        order.context = given.context or order.context
        order.time.CopyFrom(given.time)
    held = dict(zip(_identities(order.slides), order.slides, strict=True))
    for identity, slide in zip(_identities(given.slides), given.slides, strict=True):
        if identity in held and _before(given.time, held[identity].time):
            continue
        merged = held[identity] if identity in held else order.slides.add()
        merged.CopyFrom(slide)
        merged.skipped, merged.cancelled = not is_eligible(slide, settings), order.cancelled
        merged.time.CopyFrom(order.time if order.cancelled else given.time)


def cancel(order: Order, slide_ids: Collection[str], time: Timestamp) -> None:
    for slide in order.slides:
        if (not slide_ids or slide.slide_id in slide_ids) and not _before(time, slide.time):
            slide.cancelled = True
            slide.time.CopyFrom(time)
    live = sum(not slide.cancelled for slide in order.slides)
    unlisted = order.slide_count > len(order.slides) or not order.slides
    if not (live or (slide_ids and unlisted) or _before(time, order.time)):
        order.cancelled = True
        order.time.CopyFrom(time)


def expectation(orders: Sequence[Order], slides: Sequence[CaseSlide]) -> Expectation:
    """What the orders still wait for, given the slides that count."""
    live = [order for order in orders if not order.cancelled]
    listed = [slide for order in live for slide in order.slides if not slide.cancelled]
    wanted = [slide for slide in listed if not slide.skipped]
    named = {(slide.specimen_id, slide.slide_id): slide for slide in wanted if slide.slide_id}
    unnamed = Counter(slide.specimen_id for slide in wanted if not slide.slide_id)
    for order in live:
        eligible = sum(not slide.skipped for slide in order.slides)
        unnamed[""] += max(order.slide_count - eligible, 0)

    specimens = defaultdict(set)  # By slide id, of every slide that an order ever named.
    for slide in (slide for order in orders for slide in order.slides if slide.slide_id):
        specimens[slide.slide_id].add(slide.specimen_id)
    others = []
    for one in slides:
        if (specimen := _ordered_specimen(one, specimens[one.slide_id])) is None:
            others.append(one)
        else:
            named.pop((specimen, one.slide_id), None)
    short = len(named) + _unfilled(unnamed, others)
    if not slides and any(not order.slides for order in live):
        short = max(short, 1)
    return Expectation(list(named.values()), short, len(listed) - len(wanted))


def _ordered_specimen(slide: CaseSlide, specimens: Collection[str]) -> str | None:
    """A slide id with no specimen, on either side, counts only where it cannot mean two slides."""
    if slide.specimen_id in specimens:
        return slide.specimen_id
    if len(specimens) == 1 and (not slide.specimen_id or "" in specimens):
        return next(iter(specimens))
    return None


def _unfilled(places: Counter[str], slides: Sequence[CaseSlide]) -> int:
    """Places, by specimen, that no slide fills. One image, or one slide id, fills only one."""
    images = {slide.sha256: slide for slide in slides}.values()
    distinct = {(slide.specimen_id, slide.slide_id or slide.sha256) for slide in images}
    have = Counter(specimen for specimen, _ in distinct)
    of_specimens = sum(count for specimen, count in (places - have).items() if specimen)
    return max(of_specimens - have[""], places.total() - have.total(), 0)


def _identities(slides: Sequence[OrderedSlide]) -> list[tuple[object, ...]]:
    """Slides with no id are told apart by their codes and their turn."""
    seen: Counter[tuple[str, ...]] = Counter()
    identities: list[tuple[object, ...]] = []
    for slide in slides:
        kind = (slide.specimen_id, *slide.stain, *slide.site)
        seen[kind] += not slide.slide_id
        identities.append((slide.specimen_id, slide.slide_id or (kind, seen[kind])))
    return identities


def _before(one: Timestamp, other: Timestamp) -> bool:
    return one.ToMicroseconds() < other.ToMicroseconds()
