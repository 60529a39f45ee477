"""The command that runs the desk, which is a service and so is found by its entry point."""

from typing import Annotated

from typer import Option

from secondread.cli import options as o


def desk(
    store: o.Store = None,
    server: o.Server = None,
    port: Annotated[
        int | None, Option(help="By default, 7443. 0 takes a free one.", metavar="N", min=0)
    ] = None,
    name: Annotated[
        str | None, Option(help="Your name, for reviews and the audit log.", metavar="TEXT")
    ] = None,
) -> None:
    """Serve the worklist and the cases' pages to a browser."""
    from importlib.metadata import entry_points

    entry_points(group="secondread.commands")["desk"].load()(server, store, port, name)
