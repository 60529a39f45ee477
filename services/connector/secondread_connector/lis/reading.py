"""An HL7 v2 message as text by position, in the delimiters and character set that it declares."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo
from typing import Any

import hl7

from secondread_connector.lis.charsets import CODECS
from secondread_connector.lis.positions import Position, positions

MAX_MESSAGE_BYTES = 8 << 20  # A result may carry its report as a PDF.
MAX_DELIMITERS = 200_000

Field = list[list[str]]
"""One repetition of a field: its components, each as its subcomponents."""

_HEADER = re.compile(rb"MSH([!-/:-@\[-`{-~])([!-/:-@\[-`{-~]{4,5}?)\1")
_TIME = re.compile(r"\d{8}(\d\d){0,3}(\.\d+)?([+-]\d{4})?")


class Refusal(Exception):
    """Why a message is not accepted. `code` is from HL7's table 0357."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(code, text)
        self.code, self.text = code, text


@dataclass(frozen=True, eq=False)
class Segment:
    name: str
    parsed: Any
    codec: str

    def repetitions(self, field: int) -> list[Field]:
        if field >= len(self.parsed):
            return []
        return [
            [[self._unescape(text, field) for text in _parts(part)] for part in _parts(repetition)]
            for repetition in self.parsed[field]
        ]

    def texts(self, at: Position, coded: bool = False) -> list[str]:
        """What is not empty, in each repetition. A `coded` field gives its codes and names."""
        components = [at.component or 1] if at.component or not coded else [1, 2, 4, 5]
        found = (
            _item(_item(field, component, []), at.subcomponent or 1, "").strip()
            for field in self.repetitions(at.field)
            for component in components
        )
        return [text for text in found if text not in ("", '""')]

    def text(self, field: int, component: int = 0) -> str:
        return next(iter(self.texts(Position(self.name, field, component))), "")

    def _unescape(self, text: str, field: int) -> str:
        """The parser's own reads hexadecimal as Latin-1, and drops what it does not know."""
        escape = self.parsed.esc
        plain = dict(zip("FRST", self.parsed.separators[1:], strict=True))
        plain |= {"E": escape, "P": "#", "H": "", "N": "", ".br": " "}
        pieces = text.split(escape)
        try:
            if len(pieces) % 2 == 0:
                raise ValueError("an escape is not closed")
            pieces[1::2] = [
                bytes.fromhex(code[1:]).decode(self.codec) if code[:1] == "X" else plain[code]
                for code in pieces[1::2]
            ]
        except (KeyError, ValueError):
            raise Refusal(102, f"{self.name}-{field} has an escape that cannot be read.") from None
        return "".join(pieces)


def _parts(node: Any) -> Sequence[Any]:
    return [node] if isinstance(node, str) else node


def _item(items: Sequence[Any], number: int, absent: Any) -> Any:
    return items[number - 1] if number <= len(items) else absent


@dataclass(frozen=True)
class Group:
    """The segments that are about one specimen of one order, with those of the message's head."""

    segments: Sequence[Segment]

    def named(self, name: str) -> list[Segment]:
        return [segment for segment in self.segments if segment.name == name]

    def texts(self, where: str, coded: bool = False) -> list[str]:
        """The values at the first of these positions that has any."""
        for at in positions(where):
            if found := [text for one in self.named(at.segment) for text in one.texts(at, coded)]:
                return found
        return []

    def text(self, where: str) -> str:
        return next(iter(self.texts(where)), "")

    def time(self, where: str, zone: tzinfo) -> datetime | None:
        if not (text := self.text(where)):
            return None
        try:
            if not _TIME.fullmatch(text):
                raise ValueError("not a time")
            time: datetime = hl7.parse_datetime(text)
            time = time if time.tzinfo else time.replace(tzinfo=zone)
            time.timestamp()
        except (ValueError, OverflowError):
            raise Refusal(102, f"{where} is not a time such as 20270131140500+0100.") from None
        return time


@dataclass(frozen=True)
class Message:
    segments: Sequence[Segment]
    charset: str

    @property
    def header(self) -> Segment:
        return self.segments[0]

    def groups(self) -> Iterator[Group]:
        """Specimens may hold their orders (OML^O33, O35), or orders their specimens."""
        names = [segment.name for segment in self.segments if segment.name in ("ORC", "OBR", "SPM")]
        nesting = ["MSH", "PID", "ORC", "OBR", "SPM"]
        if names[:1] == ["SPM"]:
            containers = ["SAC"] * (self.header.text(9, 2) == "O35")
            nesting = ["MSH", "PID", "SPM", *containers, "ORC", "OBR"]
        path: list[list[Segment]] = []
        for segment in self.segments:
            if segment.name not in nesting:
                path[-1].append(segment)
                continue
            depth = nesting.index(segment.name)
            outer = [level for level in path if nesting.index(level[0].name) < depth]
            if len(outer) < len(path):
                yield Group([one for level in path for one in level])
            path = [*outer, [segment]]
        yield Group([one for level in path for one in level])


def read_header(data: bytes, default_charset: str) -> Message:
    """The MSH alone, which is enough to address a refusal."""
    line = re.split(rb"[\r\n]", _start(data)[:4096], maxsplit=1)[0]
    declared = _HEADER.match(line)
    if not declared or len(set(declared[1] + declared[2])) != 1 + len(declared[2]):
        raise Refusal(100, "The message must start with MSH and five different delimiters.")
    (header,) = _parse(line.decode("latin-1"), "latin-1")
    charset = (header.texts(Position("MSH", 18)) or [default_charset])[-1].upper()
    if charset not in CODECS:
        return Message([header], charset)
    return Message(_parse(line.decode(CODECS[charset], "replace"), CODECS[charset]), charset)


def read_message(data: bytes, header: Message) -> Message:
    if len(data) > MAX_MESSAGE_BYTES:
        raise Refusal(104, f"The message is larger than {MAX_MESSAGE_BYTES >> 20} MiB.")
    if header.charset not in CODECS:
        raise Refusal(103, f"MSH-18 must be one of {', '.join(CODECS)}.")
    codec = CODECS[header.charset]
    try:
        text = _start(data).decode(codec)
    except UnicodeDecodeError as error:
        raise Refusal(
            102,
            f"Byte {error.start + 1} is not {header.charset}. Name the character set in MSH-18.",
        ) from None
    if sum(map(text.count, [*header.header.parsed.separators, "\n"])) > MAX_DELIMITERS:
        raise Refusal(104, f"The message has more than {MAX_DELIMITERS:,} delimiters.")
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip()]
    for number, line in enumerate(lines[1:], 2):
        if not re.fullmatch("[A-Z][A-Z0-9]{2}", line.partition(text[3])[0]):
            raise Refusal(100, f"Segment {number} does not start with a segment's name.")
        if line.startswith(("MSH", "BHS", "FHS")):
            raise Refusal(100, f"Segment {number} starts another message. Send one in each frame.")
    return Message(_parse("\r".join(lines), codec), header.charset)


def _start(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").lstrip()


def _parse(text: str, codec: str) -> list[Segment]:
    return [Segment(str(parsed)[:3], parsed, codec) for parsed in hl7.parse(text)]
