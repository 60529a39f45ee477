"""Which ordered slide a scan is. Ids must be equal, and fit exactly one: nothing is guessed."""

from collections.abc import Sequence
from dataclasses import dataclass

from secondread.errors import SecondreadError
from secondread.v1.cases_pb2 import Case, Order
from secondread_connector.slides.scans import Claim


@dataclass(frozen=True)
class Match:
    case: Case
    specimen_id: str
    slide_id: str
    skipped: bool = False
    """It was ordered, but is not an H&E breast slide."""


def match(claim: Claim, cases: Sequence[Case]) -> Match:
    """`cases` are those with the claim's accession or, if it has none, with its slide id."""
    if len(cases) > 1:
        raise SecondreadError("Several cases have a slide with its id.")
    if not cases or not cases[0].orders:
        raise SecondreadError("No order has come for it.")
    (case,) = cases
    named = [
        (order, slide)
        for order in case.orders
        for slide in order.slides
        if slide.slide_id in claim.slide_ids
        and (
            not (claim.specimen_id and slide.specimen_id) or claim.specimen_id == slide.specimen_id
        )
    ]
    standing = [slide for order, slide in named if not (order.cancelled or slide.cancelled)]
    if len({(slide.specimen_id, slide.slide_id) for slide in standing}) > 1:
        raise SecondreadError("Several of the case's slides have its id.")
    if standing:
        skipped = all(slide.skipped for slide in standing)
        return Match(
            case, standing[0].specimen_id or claim.specimen_id, standing[0].slide_id, skipped
        )
    if named or all(order.cancelled for order in case.orders):
        raise SecondreadError("Its order was cancelled.")
    kinds = {kind for order in case.orders if not order.cancelled for kind in _nameless(order)}
    if not (claim.accession and kinds):
        raise SecondreadError("The case's orders name no slide with its id.")
    if True in kinds and (False in kinds or case.expected_slides):
        raise SecondreadError("Its order counts slides of several kinds, and does not name them.")
    return Match(case, claim.specimen_id, claim.slide_ids[0], skipped=True in kinds)


def assigned(case: Case, specimen_id: str, slide_id: str) -> Match:
    """As a person gave it. A slide id that only one ordered slide has needs no specimen."""
    ordered = (slide for order in case.orders for slide in order.slides)
    specimens = {slide.specimen_id for slide in ordered if slide.slide_id == slide_id}
    return Match(case, specimen_id or (specimens.pop() if len(specimens) == 1 else ""), slide_id)


def _nameless(order: Order) -> set[bool]:
    """For the slides that an order only counts: whether they are skipped."""
    kinds = {slide.skipped for slide in order.slides if not (slide.slide_id or slide.cancelled)}
    unlisted = order.slide_count > sum(not slide.skipped for slide in order.slides)
    return kinds | {False} if unlisted else kinds
