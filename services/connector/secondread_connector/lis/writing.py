"""HL7 v2 segments, and the acknowledgement of a message."""

import secrets
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from secondread_connector.lis.charsets import CODECS
from secondread_connector.lis.reading import Field, Message, Refusal

APPLICATION = "SECONDREAD"
VERSION = "2.5.1"
UNAVAILABLE = 207

_ESCAPES = {ord(sign): f"\\{code}\\" for sign, code in zip("|^~\\&", "FSRET", strict=True)}
_ESCAPES |= {number: f"\\X{number:02X}\\" for number in range(32)}
_ERRORS = {
    100: "Segment sequence error",
    101: "Required field missing",
    102: "Data type error",
    103: "Table value not found",
    104: "Value too long",
    200: "Unsupported message type",
    203: "Unsupported version id",
    204: "Unknown key identifier",
    205: "Duplicate key identifier",
    UNAVAILABLE: "Application internal error",
}
_REJECTED = (200, 203, UNAVAILABLE)


def components(*texts: str) -> Field:
    return [[text] for text in texts]


def timestamp(time: datetime) -> str:
    return time.strftime("%Y%m%d%H%M%S%z")


def segment(name: str, fields: Mapping[int, str | Field]) -> str:
    """Every text is escaped, so none can add a field or a segment."""

    def written(value: str | Field) -> str:
        parts = components(value) if isinstance(value, str) else value
        return "^".join("&".join(text.translate(_ESCAPES) for text in part) for part in parts)

    start, first = ("MSH|^~\\&", 3) if name == "MSH" else (name, 1)
    texts = [written(fields.get(number, "")) for number in range(first, max(fields) + 1)]
    return "|".join([start, *texts]).rstrip("|") + "\r"


def acknowledgement(received: Message | None, refusal: Refusal | None) -> tuple[str, bytes]:
    """Its code and its bytes. A sender that asks for accept acknowledgements gets CA, CE or CR."""

    def echo(field: int) -> Field:
        with suppress(Refusal, IndexError):
            return received.header.repetitions(field)[0] if received else []
        return []

    outcome = "A" if not refusal else "R" if refusal.code in _REJECTED or not received else "E"
    code = ("C" if echo(15) == [["AL"]] else "A") + outcome
    charset = received.charset if received and received.charset in CODECS else "ASCII"
    event = (echo(9)[1:] or [[""]])[0][0]
    header: dict[int, str | Field] = {
        3: echo(5) or APPLICATION,
        4: echo(6),
        5: echo(3),
        6: echo(4),
        7: timestamp(datetime.now(UTC)),
        9: components("ACK", event, "ACK"),
        10: secrets.token_hex(10),
        11: echo(11) or "P",
        12: echo(12) or VERSION,
        18: charset,
    }
    text = segment("MSH", header)
    text += segment("MSA", {1: code, 2: echo(10), 3: refusal.text if refusal else ""})
    if refusal:
        kind = components(str(refusal.code), _ERRORS[refusal.code], "HL70357")
        text += segment("ERR", {3: kind, 4: "E", 8: refusal.text})
    return code, text.encode(CODECS[charset], "replace")
