"""`make up` and `make down`: a whole deployment on loopback, with its files under .run/."""

import argparse
import os
import shlex
import sys
from pathlib import Path

from deploy.credentials import write_private
from deploy.processes import recorded
from deploy.prometheus import USER
from deploy.stack import FRONT_DOORS, Stack, down
from secondread.errors import SecondreadError
from secondread.serving.service import SERVICES

_PASSED_ON = ("SECONDREAD_DESK_", "SECONDREAD_CONNECTOR_")
_QUICK = {"SECONDREAD_CONNECTOR_SETTLE_S": "5", "SECONDREAD_CONNECTOR_POLL_S": "1"}


def up(folder: Path, first_port: int) -> None:
    client_file = folder / "client.env"
    if running := recorded(folder.resolve()):
        raise SecondreadError(
            f"Already running: {', '.join(sorted(running))}. Use them with `source {client_file}`, "
            "or stop them with `make down`."
        )
    print("Starting MinIO, Ray, Prometheus and the services...", file=sys.stderr)
    stack = Stack(
        folder,
        _QUICK | {name: value for name, value in os.environ.items() if name.startswith(_PASSED_ON)},
        ray=True,
        prometheus=True,
        laboratory=True,
        services=(*SERVICES, *FRONT_DOORS),
        first_port=first_port,
        scrape_s=5,
    ).__enter__()
    lines = (f"export {name}={shlex.quote(value)}\n" for name, value in stack.client_env.items())
    write_private(client_file, "".join(lines))
    assert stack.prometheus
    print(f"Gateway     {stack['gateway'].address}  source {client_file}")
    print(f"Desk        {stack.client_env['SECONDREAD_WEB']}  one-time link in {folder}/desk/link")
    print(f"HL7         {stack['connector'].address}  slides go in {folder}/scans")
    print(f"Prometheus  {stack.prometheus.url}  {USER}, password in {folder}/prometheus/password")
    print(f"Logs        {folder}/logs")


def main() -> None:
    parser = argparse.ArgumentParser("python -m deploy.local", description=__doc__)
    parser.add_argument("action", choices=("up", "down"))
    parser.add_argument("--folder", type=Path, default=Path(".run"))
    parser.add_argument("--port", type=int, default=7400, help="the first port to try")
    options = parser.parse_args()
    if options.action == "down":
        print(f"Stopped {down(options.folder)} processes. The data stays in {options.folder}.")
        return
    try:
        up(options.folder, options.port)
    except SecondreadError as error:
        sys.exit(error.message)


if __name__ == "__main__":
    main()
