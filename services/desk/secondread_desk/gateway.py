"""Calls to the gateway's public API, each in the name of the person who is looking."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import grpc

from secondread import rpc
from secondread.errors import Code, SecondreadError
from secondread.serving.service import PERSON_HEADER
from secondread.v1.cases_pb2 import FetchReportFileRequest
from secondread.v1.gateway_pb2_grpc import GatewayServiceStub
from secondread_desk.settings import secrets_in

Answer = TypeVar("Answer")
_DEADLINE_S = 20


@dataclass(frozen=True)
class Gateway:
    """Without a `token_file`, the stub's channel carries the token."""

    stub: GatewayServiceStub
    token_file: Path | None = None
    person: str = ""

    def call(self, method: Callable[..., Answer], request: Any) -> Answer:
        """Every call that the desk makes can be made twice, so a broken one is sent once more."""
        headers = [(PERSON_HEADER, quote(self.person))] if self.person else []
        if self.token_file:
            headers.append(("authorization", f"Bearer {secrets_in(self.token_file)[0]}"))
        for _ in range(2):
            try:
                return method(request, timeout=_DEADLINE_S, metadata=headers)
            except grpc.RpcError as failure:
                if rpc.was_answered(failure):
                    raise _answered(failure) from None
                if failure.code() == grpc.StatusCode.DEADLINE_EXCEEDED:
                    break
        raise SecondreadError("The gateway did not answer. Try again shortly.", Code.UNAVAILABLE)

    def report_file(self, case_id: str, slide: int, name: str) -> bytes:
        def whole(request: FetchReportFileRequest, **options: Any) -> bytes:
            return b"".join(chunk.data for chunk in self.stub.FetchReportFile(request, **options))

        return self.call(whole, FetchReportFileRequest(case_id=case_id, slide=slide, name=name))


def _answered(failure: grpc.RpcError) -> SecondreadError:
    error = rpc.from_status(failure)
    if error.code == Code.UNAUTHENTICATED:  # It is not the person's sign-in that was refused.
        return SecondreadError(
            "The gateway refuses the desk's own token. Tell whoever runs the desk.",
            Code.UNAVAILABLE,
        )
    return error
