"""Input past a limit is refused by a process that has little memory and time to spend on it."""

import json
import os
import struct
import subprocess
import sys
import zipfile
import zlib

import numpy as np
import openpyxl
import pytest
import tifffile

from secondread import limits

CAPPED_READER = """
import json, resource, sys
from pathlib import Path
from secondread.client.annotations import read_regions
from secondread.client.maps import read_map
from secondread.errors import SecondreadError
from secondread.slides import open_path

resource.setrlimit(resource.RLIMIT_DATA, (2**29, 2**29))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
for path in Path().iterdir():
    try:
        {".image": open_path, ".regions": read_regions, ".table": read_map}[path.suffix](path)
    except SecondreadError as error:
        print(json.dumps([path.stem, [error.code.name, error.message]]), flush=True)
"""


def png_header(path, side_px):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", side_px, side_px, 8, 2, 0, 0, 0), b"IDAT"]
    framed = [struct.pack(">I", len(c) - 4) + c + struct.pack(">I", zlib.crc32(c)) for c in chunks]
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(framed))


def tiff_header(path, side_px, **options):
    tifffile.imwrite(
        path, np.ones((16, 16, 3), np.uint8), compression="zlib", metadata=None, **options
    )
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in tiff.pages[0].tags:
            if tag.name in ("ImageWidth", "ImageLength", "RowsPerStrip"):
                tag.overwrite(side_px, dtype=4)


def polygon(ring):
    return {"type": "Polygon", "coordinates": [ring]}


def stray_cell(path):
    workbook = openpyxl.Workbook()
    workbook.active["A1"] = workbook.active["XFD1048576"] = "x"
    workbook.save(path)


def swollen_workbook(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/workbook.xml", bytes(limits.MAX_TABLE_BYTES + 1))


def sparse(path):
    with path.open("wb") as file:
        file.truncate(2**32)


def text(make):
    return lambda path: path.write_text(make())


TOO_MUCH = {
    "png.image": (lambda path: png_header(path, 60_000), "one piece"),
    "strip.image": (lambda path: tiff_header(path, 60_000), "one piece"),
    "pixels.image": (lambda path: tiff_header(path, 2**30, tile=(16, 16)), "on a side"),
    "pages.image": (
        lambda path: tifffile.imwrite(path, np.ones((limits.MAX_TIFF_PAGES + 1, 8, 8), np.uint8)),
        "pages",
    ),
    "bytes.regions": (sparse, "MiB"),
    "vertices.regions": (
        text(lambda: json.dumps(polygon([[1, 2]] * (limits.MAX_VERTICES + 1)))),
        "vertices",
    ),
    "regions.regions": (
        text(lambda: json.dumps([polygon([])] * (limits.MAX_REGIONS + 1))),
        "regions",
    ),
    "crossings.regions": (
        text(
            lambda: json.dumps(
                polygon(np.random.default_rng(0).uniform(0, 9e3, (20_000, 2)).tolist())
            )
        ),
        "crosses itself",
    ),
    "deep.regions": (text(lambda: "[" * 40 + "]" * 40), "nesting"),
    "deeper.regions": (text(lambda: "[" * 1_000_000), "nesting"),
    "deep xml.regions": (text(lambda: "<a>" * 1_000_000), "nesting"),
    "size.table": (sparse, "MiB"),
    "rows.table": (text(lambda: "a,b\n" * 2_000_000), "rows"),
    "columns.table": (text(lambda: "a," * 1_000_000), "columns"),
    "stray.table": (stray_cell, "row 1,048,576"),
    "swollen.table": (swollen_workbook, "unpacks"),
}


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("limits")
    for name, (write, _) in TOO_MUCH.items():
        write(folder / name)
    run = subprocess.run(
        [sys.executable, "-c", CAPPED_READER],
        cwd=folder,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
    )
    return dict(map(json.loads, run.stdout.splitlines()))


@pytest.mark.parametrize("name", TOO_MUCH)
def test_input_past_a_limit_is_refused_with_little_memory_and_time(refusals, name):
    code, message = refusals[name.partition(".")[0]]
    assert code == "TOO_LARGE" and TOO_MUCH[name][1] in message
