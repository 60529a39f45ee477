"""A stand-in for a laboratory information system, on python-hl7. See docs/laboratory.md.

python examples/hl7/lis.py send FILE     # send a message, and print its acknowledgement
python examples/hl7/lis.py receive [N]   # print and accept results, until N have come
"""

import asyncio
import os
import ssl
import sys
from pathlib import Path

import hl7
from hl7.mllp import open_hl7_connection, start_hl7_server


def tls(purpose):
    context = ssl.create_default_context(purpose, cafile=os.environ["SECONDREAD_CA_FILE"])
    context.load_cert_chain(
        os.environ["SECONDREAD_HL7_CERT_FILE"], os.environ["SECONDREAD_HL7_KEY_FILE"]
    )
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def show(message):
    print(str(message).replace("\r", "\n"), flush=True)


async def send(file):
    host, port = os.environ["SECONDREAD_HL7"].rsplit(":", 1)
    reader, writer = await open_hl7_connection(
        host, int(port), encoding="utf-8", ssl=tls(ssl.Purpose.SERVER_AUTH)
    )
    writer.writemessage(hl7.parse(Path(file).read_text().replace("\n", "\r")))
    show(answer := await reader.readmessage())
    writer.close()
    return answer["MSA.F1"] not in ("AA", "CA")


async def receive(count="inf"):
    accepted, enough = set(), asyncio.Event()

    async def accept(reader, writer):
        result = await reader.readmessage()
        if result["MSH.F10"] not in accepted:  # A resend has the same control id.
            show(result)
        accepted.add(result["MSH.F10"])
        writer.writemessage(result.create_ack())
        await writer.drain()
        writer.close()
        if len(accepted) >= float(count):
            enough.set()

    host, port = os.environ["SECONDREAD_LIS"].rsplit(":", 1)
    async with await start_hl7_server(
        accept, host, int(port), encoding="utf-8", ssl=tls(ssl.Purpose.CLIENT_AUTH)
    ):
        await enough.wait()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["send", file]:
            sys.exit(asyncio.run(send(file)))
        case ["receive", *count]:
            asyncio.run(receive(*count))
        case _:
            sys.exit(__doc__)
