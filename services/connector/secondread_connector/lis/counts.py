"""Orders that give a number of slides in place of their ids."""

from collections.abc import Mapping, Sequence
from itertools import chain

from secondread.limits import MAX_CASE_SLIDES
from secondread.v1.cases_pb2 import Order, OrderedSlide
from secondread_connector.lis.positions import positions
from secondread_connector.lis.reading import Group, Refusal, Segment
from secondread_connector.settings import Settings


def holder_of_count(group: Group, settings: Settings, slide_ids: Sequence[str]) -> Segment | None:
    """With neither ids nor a count, a case's first slide would pass for all of it."""
    for at in positions(settings.slide_count_field):
        for segment in group.named(at.segment):
            if segment.texts(at):
                return segment
    if not slide_ids:
        raise Refusal(
            101,
            f"There is no slide id in {settings.slide_field} (SLIDE_FIELD), and no number of "
            "slides (SLIDE_COUNT_FIELD).",
        )
    return None


def expect(order: Order, counts: Mapping[Segment, Sequence[Group]], settings: Settings) -> None:
    """Add up the counts, each for the groups that it covers.

    An order that names no slide gets a nameless one for each, to carry its stain and site.
    """

    def codes(groups: Sequence[Group], where: str) -> list[str]:
        stated = [group.texts(where, coded=True) for group in groups]
        return list(dict.fromkeys(chain(*stated))) if all(stated) else []

    slides: list[OrderedSlide] = []
    where = settings.slide_count_field
    for holder, groups in counts.items():
        text = Group([holder]).text(where)
        count = int(text) if text.isdecimal() and len(text) < 9 else 0
        if not 0 < count <= MAX_CASE_SLIDES - len(slides):
            raise Refusal(102, f"{where} must be from 1 to {MAX_CASE_SLIDES}, for a whole order.")
        stain, site = codes(groups, settings.stain_field), codes(groups, settings.site_field)
        slides += [OrderedSlide(stain=stain, site=site)] * count
    if not order.slides and any(slide.stain or slide.site for slide in slides):
        order.slides.extend(slides)
    else:
        order.slide_count = len(slides)
