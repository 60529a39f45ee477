"""A case's result as a preliminary ORU^R01."""

from collections.abc import Iterator, Sequence
from datetime import UTC

from secondread.v1.cases_pb2 import RESULT_CORRECTION, IssuedResult
from secondread.v1.result_pb2 import DECIDED, NEEDS_REVIEW, ReasonCode, Status
from secondread_connector.lis.charsets import CODECS
from secondread_connector.lis.context import OrderContext, context_of
from secondread_connector.lis.positions import Position
from secondread_connector.lis.reading import Field
from secondread_connector.lis.writing import APPLICATION, VERSION, components, segment, timestamp
from secondread_connector.settings import Settings

CODING_SYSTEM = "99SECONDREAD"

_NO_NAME = components("", "", "", "", "", "", "U")
_DISCLAIMER = "From secondread, which is research software and not a medical device."
_SYNTHETIC = "The model was trained on generated images. This is a test result."

Observation = tuple[str, str, str, str | Field]
"""Its type, code, name and value."""


def addressees(result: IssuedResult, connector: str) -> Sequence[OrderContext]:
    """This connector's orders for the case that still stand."""
    contexts = (context_of(order) for order in result.orders if not order.cancelled)
    return [context for context in contexts if context and context.connector == connector]


def result_message(result: IssuedResult, settings: Settings) -> bytes:
    """A resend has the same bytes. Each order of the case gets the result, under its own ids."""
    orders = addressees(result, settings.name)
    sender = orders[0].fields.get("MSH", {})
    time = timestamp(result.issue_time.ToDatetime(UTC).astimezone(settings.time_zone))
    status = settings.correction_status if result.kind == RESULT_CORRECTION else "P"
    text = ""
    if patient := orders[0].fields.get("PID", {}).get(3) or orders[0].patient:
        text += segment("PID", {1: "1", 3: patient, 5: _NO_NAME})
    at = Position.parse(settings.result_accession_field)
    for number, order in enumerate(orders, 1):
        fields: dict[str, dict[int, str | Field]] = {
            "ORC": {1: "RE", **order.fields.get("ORC", {})},
            "OBR": {
                1: str(number),
                4: components("SECONDREAD", "Second read", CODING_SYSTEM),
                22: time,
                25: status,
                **order.fields.get("OBR", {}),
            },
        }
        if fields[at.segment].get(at.field, [])[:1] != [[result.accession]]:
            fields[at.segment][at.field] = result.accession
        text += segment("ORC", fields["ORC"]) + segment("OBR", fields["OBR"])
        for row, (kind, code, name, value) in enumerate(_observations(result), 1):
            what = components(code, name, CODING_SYSTEM)
            text += segment("OBX", {1: str(row), 2: kind, 3: what, 5: value, 11: status, 14: time})

    def encoded(charset: str) -> bytes:
        header: dict[int, str | Field] = {
            3: sender.get(5, APPLICATION),
            4: sender.get(6, ""),
            5: sender.get(3, ""),
            6: sender.get(4, ""),
            7: time,
            9: components("ORU", "R01", "ORU_R01"),
            10: result.id,
            11: sender.get(11, "P"),
            12: VERSION,
            18: charset,
        }
        return (segment("MSH", header) + text).encode(CODECS[charset])

    try:
        return encoded(settings.charset)
    except UnicodeEncodeError:  # An identifier must not be altered to fit.
        return encoded("UNICODE UTF-8")


def _observations(result: IssuedResult) -> Iterator[Observation]:
    """A leaning has a code of its own, so that no LIS can file it as a decision."""
    if not result.hidden:
        verdict = result.verdict
        status = Status.Name(verdict.status)
        words = status.replace("_", " ").capitalize()
        summary = {
            DECIDED: f"Decided: {verdict.label}.",
            NEEDS_REVIEW: f"Needs review. No decision; it leans {verdict.label}.",
        }.get(verdict.status, f"{words}.")
        slides = f"{result.finished_slides} of {result.expected_slides}"
        if not result.complete:
            summary = f"Incomplete, with {slides} slides. {summary}"
        yield "TX", "SUMMARY", "Second read", summary
        yield "CWE", "STATUS", "Status", components(status, words, CODING_SYSTEM)
        label = components(verdict.label, verdict.label, CODING_SYSTEM)
        if verdict.status == DECIDED:
            yield "CWE", "CLASS", "Decided class", label
        elif verdict.label:
            yield "CWE", "LEANING", "Leaning, not decided", label
        complete = ("Y", "Yes") if result.complete else ("N", "No")
        yield "CWE", "COMPLETE", "All slides are in", components(*complete, "HL70136")
        yield "ST", "SLIDES", "Slides in", slides
        for reason in verdict.reasons:
            why = components(ReasonCode.Name(reason.code), reason.message, CODING_SYSTEM)
            yield "CWE", "REASON", "Why it is not decided", why
        for model in result.models:
            yield "ST", "MODEL", "Model", model
        for note in [*result.notes, *[_SYNTHETIC] * result.synthetic, _DISCLAIMER]:
            yield "TX", "NOTE", "Note", note
    if result.link:
        yield "RP", "LINK", "Open the case", components(result.link, "", "TEXT", "HTML")
