"""A second reader for breast histopathology. Research software, not a medical device."""

from typing import TYPE_CHECKING

from secondread.errors import SecondreadError

if TYPE_CHECKING:
    from secondread.client.connecting import connect

__version__ = "0.2.0"
__all__ = ["SecondreadError", "connect"]


def __getattr__(name: str) -> object:
    """`connect` brings in gRPC and numpy, which `--help` should not wait for."""
    if name != "connect":
        raise AttributeError(name)
    from secondread.client.connecting import connect

    return connect
