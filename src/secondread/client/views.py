"""The gateway's messages as Python users see them: enumerations have their names."""

import copy
import warnings
from functools import cache
from typing import Any, Self, TypeVar, cast

from google.protobuf.message import Message

Viewed = TypeVar("Viewed", bound=Message)


class Named(int):
    """A status, a reason's code or a job's state, equal to both its number and its name.

    It cannot hash as both, so a set or a dict finds it by its number only, and it warns there.

    Example:
        >>> status = Named(2, "NEEDS_REVIEW")
        >>> status == "NEEDS_REVIEW", status == 2, f"{status}"
        (True, True, 'NEEDS_REVIEW')
    """

    name: str

    def __new__(cls, number: int, name: str = "") -> Self:
        value = super().__new__(cls, number)
        value.name = name or str(number)
        return value

    def __eq__(self, other: object) -> bool:
        return self.name == other if isinstance(other, str) else int(self) == other

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        warnings.warn(
            f"A set or a dict finds {self.name} by its number, and never by its name. Use "
            "`.name` with names, or `int()` with numbers.",
            stacklevel=2,
        )
        return hash(int(self))

    def __repr__(self) -> str:
        return self.name

    def __format__(self, spec: str) -> str:
        return format(int(self) if spec[-1:].isalpha() and spec[-1] != "s" else self.name, spec)


class _View:
    """Stands for a message, since protobuf's classes cannot be given other attributes."""

    __slots__ = ("_message",)

    def __init__(self, message: Message) -> None:
        object.__setattr__(self, "_message", message)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._message)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._message, name)
        field = self._message.DESCRIPTOR.fields_by_name.get(name)
        if field is None or not _holds_enums(field):
            return value
        if field.is_repeated:
            return [_named(field, item) for item in value]
        return _named(field, value)

    def __setattr__(self, name: str, value: object) -> None:
        setattr(self._message, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._message == bare(other))

    def __reduce_ex__(self, _: object) -> tuple[Any, ...]:
        return named, (self._message,)

    def __deepcopy__(self, memo: dict[int, object]) -> Message:
        message: Message = copy.deepcopy(self._message, memo)
        return named(message)

    def __dir__(self) -> list[str]:
        return [*self._message.DESCRIPTOR.fields_by_name, *dir(self._message)]

    def __repr__(self) -> str:
        return str(self._message)

    def _repr_html_(self) -> str | None:
        from secondread.client.notebook import message_html

        return message_html(self._message)


def named(message: Viewed) -> Viewed:
    """The message, with a `Named` for each value of an enumeration, at any depth."""
    return cast(Viewed, _View(bare(message)))


def bare(value: Any) -> Any:
    """The message itself, which protobuf's constructors and `CopyFrom` need."""
    return value._message if type(value) is _View else value


def _named(field: Any, value: Any) -> Any:
    if field.enum_type is None:
        return named(value)
    known = field.enum_type.values_by_number.get(value)
    return Named(value, known.name if known else "")


@cache
def _holds_enums(field: Any) -> bool:
    kind = field.message_type
    if kind is None:
        return field.enum_type is not None
    ours = kind.file.package == "secondread.v1" and not kind.GetOptions().map_entry
    return ours and any(map(_holds_enums, kind.fields))
