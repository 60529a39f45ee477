"""Errors across gRPC, in both directions, and the options that every channel shares."""

import grpc

from secondread.errors import Code, SecondreadError

MAX_REQUEST_BYTES = 64 << 20
MAX_WORK_BYTES = 512 << 20
_DOMAIN = "secondread"

CHANNEL_OPTIONS = (
    ("grpc.max_receive_message_length", MAX_WORK_BYTES),
    ("grpc.initial_reconnect_backoff_ms", 200),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.keepalive_time_ms", 30_000),
    ("grpc.http2.max_pings_without_data", 0),  # A long call is silent, and its peer may vanish.
    ("grpc.service_config_disable_resolution", 1),
)


def to_status(error: SecondreadError) -> grpc.Status:
    """The error's status, with an `ErrorInfo` detail as in AIP-193."""
    from google.protobuf.any_pb2 import Any
    from google.rpc import error_details_pb2, status_pb2
    from grpc_status import rpc_status

    detail = Any()
    detail.Pack(error_details_pb2.ErrorInfo(reason=error.code.name, domain=_DOMAIN))
    code = grpc.StatusCode[error.code.value].value[0]
    # Trailers past 8 kB are dropped. They hold the message twice, once percent-encoded.
    message = error.message.encode(errors="replace")[:1500].decode(errors="ignore")
    status = status_pb2.Status(code=code, message=message, details=[detail])
    return rpc_status.to_status(status)  # type: ignore[no-any-return]


def was_answered(error: grpc.RpcError) -> bool:
    """Whether a handler gave this error, rather than a broken connection or a deadline."""
    return any(item.key == "grpc-status-details-bin" for item in error.trailing_metadata() or ())


def from_status(error: grpc.RpcError) -> SecondreadError:
    if was_answered(error):
        return SecondreadError(error.details() or "", Code(error.code().name))
    if "larger than max" in (error.details() or ""):
        return SecondreadError(
            f"The request is larger than the limit of {MAX_REQUEST_BYTES >> 20} MiB. Send fewer "
            "slides or simpler outlines.",
            Code.TOO_LARGE,
        )
    return SecondreadError(
        f"The server did not answer ({error.details()}). Check that it is running, and --server "
        "and SECONDREAD_CA_FILE.",
        Code.BUSY if error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED else Code.UNAVAILABLE,
    )
