"""The command that runs the connector, which is a service and so is found by its entry point."""


def connector() -> None:
    """Join an LIS and its scanners to a server, set up by SECONDREAD_CONNECTOR_* variables."""
    from importlib.metadata import entry_points

    entry_points(group="secondread.commands")["connector"].load()()
