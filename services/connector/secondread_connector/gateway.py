"""The gateway's public API, which also keeps all of the connector's state."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar, cast

import grpc

from secondread import rpc
from secondread.client.connection import Connection
from secondread.errors import Code, SecondreadError
from secondread.limits import MAX_PAGE_SIZE
from secondread.v1 import cases_pb2 as pb
from secondread_connector.settings import Settings

Answer = TypeVar("Answer")

_DEADLINE_S = 20  # Under the half minute for which an LIS usually waits.


def open_channel(settings: Settings) -> grpc.Channel:
    """The token's file is read for each call, so it can be replaced with no restart."""

    def token() -> str:
        return settings.token_file.read_text().split()[0]

    def sign(context: Any, send: Any) -> None:
        send((("authorization", f"Bearer {token()}"),), None)

    try:
        token()
        authority = settings.ca_file.read_bytes() if settings.ca_file else None
    except (OSError, IndexError, UnicodeError):
        raise SecondreadError(
            "SECONDREAD_CONNECTOR_TOKEN_FILE or SECONDREAD_CA_FILE is empty or cannot be read."
        ) from None
    credentials = grpc.composite_channel_credentials(
        grpc.ssl_channel_credentials(authority),
        grpc.metadata_call_credentials(cast("grpc.AuthMetadataPlugin", sign)),
    )
    return grpc.secure_channel(settings.server, credentials, rpc.CHANNEL_OPTIONS)


class Gateway:
    """Each state's space starts with the connector's `name`."""

    def __init__(self, channel: grpc.Channel, name: str) -> None:
        self.connection, self.name = Connection(channel), name
        self.stub = self.connection.stub

    def call(
        self, method: Callable[..., Answer], request: Any, deadline_s: float = _DEADLINE_S
    ) -> Answer:
        try:
            return method(request, timeout=deadline_s)
        except grpc.RpcError as failure:
            raise rpc.from_status(failure) from None

    def pages(self, method: Callable[..., Any], request: Any) -> Iterator[Any]:
        request.page_size = MAX_PAGE_SIZE
        while True:
            yield (page := self.call(method, request))
            if not page.next_page_token:
                return
            request.page_token = page.next_page_token

    def case(self, accession: str = "", case_id: str = "") -> pb.Case | None:
        request = (
            pb.GetCaseRequest(id=case_id) if case_id else pb.GetCaseRequest(accession=accession)
        )
        try:
            case: pb.Case = self.call(self.stub.GetCase, request)
        except SecondreadError as error:
            if error.code != Code.NOT_FOUND:
                raise
            return None
        return case

    def check_patient(self, accession: str, patient_id: str) -> None:
        """Raises if the case was ordered for another patient. With no order, nothing is stored."""
        if patient_id:
            request = pb.OpenCaseRequest(accession=accession, patient_id=patient_id)
            self.call(self.stub.OpenCase, request)

    def get(self, space: str, key: str) -> pb.State:
        return self.call(self.stub.GetState, pb.GetStateRequest(space=self._own(space), key=key))

    def put(self, space: str, key: str, value: bytes, accession: str = "") -> None:
        """With an accession, it is deleted with that case."""
        state = pb.State(space=self._own(space), key=key, value=value, accession=accession)
        self.call(self.stub.PutState, pb.PutStateRequest(state=state))

    def swap(self, space: str, key: str, value: bytes, version: str) -> pb.State | None:
        """None if it has changed since that version."""
        state = pb.State(space=self._own(space), key=key, value=value)
        try:
            return self.call(
                self.stub.PutState, pb.PutStateRequest(state=state, if_version=version)
            )
        except SecondreadError as error:
            if error.code != Code.CONFLICT:
                raise
            return None

    def delete(self, space: str, key: str) -> None:
        self.call(self.stub.DeleteState, pb.DeleteStateRequest(space=self._own(space), key=key))

    def states(self, space: str) -> list[pb.State]:
        pages = self.pages(self.stub.ListStates, pb.ListStatesRequest(space=self._own(space)))
        return [state for page in pages for state in page.states]

    def _own(self, space: str) -> str:
        return f"{self.name}-{space}"
