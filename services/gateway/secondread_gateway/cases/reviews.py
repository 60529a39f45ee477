"""What people say of a case: its signed-out diagnosis, their opinions and their marks."""

import math

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.v1 import cases_pb2 as pb
from secondread.v1.records_pb2 import CaseRecord
from secondread_gateway.cases import rows, settings
from secondread_gateway.cases.assessment import review_basis


def sign_out(case: pb.Case, given: pb.SignOut, rules: pb.CaseSettings, keep_unknown: bool) -> None:
    """With no request id, the diagnosis that already stands is not added again."""
    if given.request_id:
        if earlier := [one for one in case.sign_outs if one.request_id == given.request_id]:
            if earlier[0].codes != given.codes:
                raise SecondreadError(
                    "This request id belongs to another diagnosis. Use a new one.", Code.CONFLICT
                )
            return
    elif given.codes == case.sign_out.codes:
        return
    unknown = settings.diagnosis(given.codes, case.classes, rules)[1]
    if unknown and not keep_unknown:
        raise SecondreadError(
            f'"{unknown[0]}" is neither one of the model\'s classes ({", ".join(case.classes)}) '
            "nor in the table of codes. See `secondread cases settings`."
        )
    case.sign_outs.append(given)


def review(record: CaseRecord, given: pb.Review, person: str) -> None:
    case = record.case
    if any(one.id == given.id for one in case.reviews):
        return
    hidden = rows.is_hidden(case, rows.answered_by(case), person)
    if hidden and given.opinion and not given.label:
        raise SecondreadError("The model's answer is hidden. Give your own class.")
    for label in filter(None, [given.label, *(mark.label for mark in given.marks)]):
        if label not in case.classes:
            raise SecondreadError(f'"{label}" is not a class. Use {", ".join(case.classes)}.')
    for mark in given.marks:
        _check_mark(case, mark)
    case.reviews.append(given)
    added = case.reviews[-1]
    added.blind, added.model_label = hidden, case.verdict.label
    if given.label and case.verdict.label and (hidden or not given.opinion):
        added.opinion = pb.AGREE if given.label == case.verdict.label else pb.DISAGREE
    # Someone who disagreed unawares has yet to look at what the model found.
    if (added.opinion or added.label) and not (hidden and added.opinion == pb.DISAGREE):
        record.reviewed_basis = review_basis(case)


def withdraw_marks(case: pb.Case, review_id: str, author: str) -> None:
    own = [one for one in case.reviews if one.id == review_id and one.author == author]
    if not own:
        raise SecondreadError("You have no such review of this case.", Code.NOT_FOUND)
    own[0].ClearField("marks")


def _check_mark(case: pb.Case, mark: pb.Mark) -> None:
    if all(slide.number != mark.slide for slide in case.slides):
        raise SecondreadError(f"The case has no slide {mark.slide} to mark.")
    rings = [ring for polygon in mark.polygons for ring in (polygon.shell, *polygon.holes)]
    if not rings or any(len(ring.x) != len(ring.y) or len(ring.x) < 3 for ring in rings):
        raise SecondreadError("A mark needs an outline of three or more points, each with x and y.")
    values = (value for ring in rings for value in (*ring.x, *ring.y))
    if not all(math.isfinite(v) and abs(v) <= limits.MAX_COORDINATE_PX for v in values):
        raise SecondreadError("A mark's points must be pixels of the slide.")
