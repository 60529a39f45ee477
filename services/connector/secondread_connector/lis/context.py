"""What is kept with an order, to address its results. It holds no name or date of birth."""

from contextlib import suppress

from pydantic import BaseModel, ValidationError

from secondread.v1.cases_pb2 import Order
from secondread_connector.lis.positions import positions
from secondread_connector.lis.reading import Field, Group

_ECHOED = "MSH-3,MSH-4,MSH-5,MSH-6,MSH-11,PID-3,ORC-2,ORC-3,ORC-4,OBR-2,OBR-3,OBR-4"


class OrderContext(BaseModel):
    connector: str
    patient: str
    fields: dict[str, dict[int, Field]]
    """The identifiers that a result repeats, by segment and field."""


def context_for(group: Group, connector: str, patient: str) -> bytes:
    fields: dict[str, dict[int, Field]] = {}
    for at in positions(_ECHOED):
        for segment in group.named(at.segment)[:1]:
            if segment.texts(at, coded=True):
                fields.setdefault(at.segment, {})[at.field] = segment.repetitions(at.field)[0]
    context = OrderContext(connector=connector, patient=patient, fields=fields)
    return context.model_dump_json().encode()


def context_of(order: Order) -> OrderContext | None:
    """None for an order that came by another way than a connector."""
    with suppress(ValidationError):
        return OrderContext.model_validate_json(order.context)
    return None
