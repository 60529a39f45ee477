"""Small slides in the vendors' layouts, as OpenSlide's format notes describe them.

Each writer takes a path and pixels at 0.5 µm, and gives the path to open.
"""

import io
import re
import struct

import imagecodecs
import numpy as np
import tifffile
from PIL import Image
from pydicom import uid

from tests.core.slide_files import write_dicom, write_pyramid

TILED = {"tile": (64, 64), "photometric": "rgb", "compression": "zlib", "metadata": None}
SERIAL = "SN4711"
"""In each header that has a field for a serial number or for the user's text."""


def reduced(pixels, factor):
    return np.asarray(Image.fromarray(pixels).reduce(factor))


def density(mpp):
    return {"resolution": (1e4 / mpp, 1e4 / mpp), "resolutionunit": "centimeter"}


def jpeg(pixels, **options):
    Image.fromarray(pixels).save(out := io.BytesIO(), "jpeg", quality=95, subsampling=0, **options)
    return out.getvalue()


def tiles_of(pixels, side=64, step=64):
    """Rows of squares that start `step` apart."""
    height, width, _ = pixels.shape
    return [
        [pixels[y : y + side, x : x + side] for x in range(0, width - side + 1, step)]
        for y in range(0, height - side + 1, step)
    ]


def joined(rows):
    return np.vstack([np.hstack(row) for row in rows])


def write_svs(path, pixels, ycbcr=False):
    """With `ycbcr`, JPEG 2000 whose chroma is not subsampled."""
    description = f"Aperio Leica Biosystems GT450 v1\n|MPP = 0.5|ScanScope ID = {SERIAL}"
    options = TILED | {"compression": "jpeg", "description": description}
    with tifffile.TiffWriter(path) as tiff:
        if ycbcr:
            stored = np.asarray(Image.fromarray(pixels).convert("YCbCr"))
            tiles = (
                imagecodecs.jpeg2k_encode(np.ascontiguousarray(tile), codecformat="j2k", mct=False)
                for row in tiles_of(stored)
                for tile in row
            )
            tiff.write(tiles, shape=pixels.shape, dtype="u1", **options | {"compression": 33003})
        else:
            tiff.write(pixels, **options)
        tiff.write(reduced(pixels, 8), **options | {"tile": None, "compression": "zlib"})
        tiff.write(reduced(pixels, 4), **options)
    return path


def write_ndpi(path, pixels, start=12):
    """One JPEG with restart markers, from byte `start`. The file is sparse up to there."""
    stream = jpeg(pixels, restart_marker_blocks=8)
    scan = stream.index(b"\xff\xda") + 14
    starts = [scan, *(found.end() for found in re.finditer(rb"\xff[\xd0-\xd7]", stream))]
    height, width, _ = pixels.shape
    tags = {
        256: ("I", [width]),
        257: ("I", [height]),
        258: ("H", [8, 8, 8]),
        259: ("H", [7]),
        262: ("H", [6]),
        271: ("c", [bytes([c]) for c in b"Hamamatsu\0"]),
        272: ("c", [bytes([c]) for c in b"C13220\0"]),
        273: ("I", [start]),
        277: ("H", [3]),
        278: ("I", [height]),
        279: ("I", [len(stream)]),
        282: ("Q", [20_000 + 2**32]),  # As a rational: 20,000 over 1.
        283: ("Q", [20_000 + 2**32]),
        296: ("H", [3]),
        65420: ("I", [1]),
        65421: ("f", [20]),
        65424: ("i", [0]),
        65426: ("I", starts),
    }
    kinds = {"c": 2, "H": 3, "I": 4, "Q": 5, "i": 9, "f": 11}
    entries, high_words = b"", b""
    with path.open("wb") as file:
        file.seek(start)
        file.write(stream + bytes(len(stream) % 2))
        for code, (kind, values) in tags.items():
            if code == 273:
                value = start
            elif len(packed := struct.pack(f"<{len(values)}{kind}", *values)) > 4:
                value = file.tell()
                file.write(packed + bytes(len(packed) % 2))
            else:
                value = int.from_bytes(packed, "little")
            entries += struct.pack("<HHII", code, kinds[kind], len(values), value % 2**32)
            high_words += struct.pack("<I", value >> 32)
        directory = file.tell()
        file.write(struct.pack("<H", len(tags)) + entries + bytes(8) + high_words)
        file.seek(0)
        file.write(b"II*\0" + struct.pack("<Q", directory))
    return path


def write_ome(path, *scenes, mpps, names=("Scene 1", "Scene 2")):
    with tifffile.TiffWriter(path, ome=True) as tiff:
        for pixels, mpp, name in zip(scenes, mpps, names, strict=True):
            sizes = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
            tiff.write(pixels, subifds=1, **TILED | {"metadata": {"Name": name} | sizes})
            tiff.write(reduced(pixels, 4), subfiletype=1, **TILED)
    return path


def write_scn(path, *scenes, mpps=(0.5, 0.5)):
    """The macro image comes last, and is the largest."""
    glass_nm, pages, images = 4_000_000, [], ""
    macro = np.full((800, 800, 3), 60, np.uint8)
    for number, (pixels, mpp) in enumerate([*zip(scenes, mpps, strict=False), (macro, 5)]):
        height, width, _ = pixels.shape
        dimensions = ""
        for level, factor in enumerate((1, 4)):
            size = f'sizeX="{width // factor}" sizeY="{height // factor}"'
            dimensions += f'<dimension {size} r="{level}" ifd="{len(pages)}"/>'
            pages.append((reduced(pixels, factor), mpp * factor))
        offset_nm = 0 if pixels is macro else 1_000_000 * (number + 1)
        images += (
            f'<image name="{SERIAL}"><device model="Leica SCN400;Leica SCN" version="1"/>'
            f'<pixels sizeX="{width}" sizeY="{height}">{dimensions}</pixels>'
            f'<view sizeX="{round(width * mpp * 1e3)}" sizeY="{round(height * mpp * 1e3)}" '
            f'offsetX="{offset_nm}" offsetY="{offset_nm}"/><scanSettings><objectiveSettings>'
            f"<objective>{round(10 / mpp)}</objective></objectiveSettings><illuminationSettings>"
            "<illuminationSource>brightfield</illuminationSource></illuminationSettings>"
            "</scanSettings></image>"
        )
    xml = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="{glass_nm}" sizeY="{glass_nm}">{images}</collection></scn>'
    )
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for number, (pixels, mpp) in enumerate(pages):
            tiff.write(pixels, description=None if number else xml, **TILED, **density(mpp))
    return path


def write_bif(path, pixels):
    """Tiles overlap by 32 pixels. The label is page 0, and full resolution page 1."""
    rows = tiles_of(pixels, step=32)
    down, across = len(rows), len(rows[0])

    def joint(direction, *places):
        first, second = (
            (down - 1 - y) * across + (across - x if (down - 1 - y) % 2 else x + 1)
            for x, y in places
        )
        return (
            f'<TileJointInfo FlagJoined="1" Confidence="90" Direction="{direction}" '
            f'Tile1="{first}" Tile2="{second}" OverlapX="32" OverlapY="32"/>'
        )

    joints = joint("RIGHT", (0, 0), (1, 0)) + joint("UP", (0, 1), (0, 0))
    stitching = (
        '<EncodeInfo Ver="2"><SlideStitchInfo><ImageInfo AOIScanned="1" Width="64" Height="64" '
        f'NumRows="{down}" NumCols="{across}" Pos-X="0" Pos-Y="0">{joints}</ImageInfo>'
        '</SlideStitchInfo><AoiOrigin><AOI0 OriginX="0" OriginY="0"/></AoiOrigin></EncodeInfo>'
    )
    scan = f'<iScan ScanRes="0.5" ScannerModel="VENTANA DP 200" UnitNumber="{SERIAL}"/>'
    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for picture, description, xmp in (
            (np.full((90, 30, 3), 60, np.uint8), "Label Image", scan),
            (joined(rows), "level=0 mag=20", stitching),
            (reduced(joined(rows), 2), "level=1 mag=10", ""),
        ):
            tags = [(700, 1, len(xmp), xmp.encode(), True)] if xmp else []
            tiff.write(picture, description=description, extratags=tags, **TILED)
    return path


def write_trestle(path, pixels):
    stored, description = joined(tiles_of(pixels, step=32)), "OverlapsXY=32 32"
    options = {"resolution": (0.5, 0.5), "software": "MedScan v3", "description": description}
    tifffile.imwrite(path, stored, **TILED, **options)
    return path


def write_philips(path, pixels):
    """Reduced levels are padded to whole tiles, so their sizes do not give their scales."""

    def attribute(name, value):
        return f'<Attribute Name="{name}">{value}</Attribute>'

    def spacing(factor):
        return attribute("DICOM_PIXEL_SPACING", f'"{factor * 0.0005}" "{factor * 0.0005}"')

    levels = "".join(
        f'<DataObject ObjectType="PixelDataRepresentation">{spacing(factor)}</DataObject>'
        for factor in (1, 4)
    )
    scan = attribute("PIM_DP_IMAGE_TYPE", "WSI") + spacing(1)
    scan += attribute("PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE", f"<Array>{levels}</Array>")
    images = f'<Array><DataObject ObjectType="DPScannedImage">{scan}</DataObject></Array>'
    xml = (
        f'<DataObject ObjectType="DPUfsImport">{attribute("DICOM_DEVICE_SERIAL_NUMBER", SERIAL)}'
        f"{attribute('PIM_DP_SCANNED_IMAGES', images)}</DataObject>"
    )
    small = reduced(pixels, 4)
    padded = np.pad(small, [(0, -side % 64) for side in small.shape[:2]] + [(0, 0)], "edge")
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, description=xml, software="Philips DP v1.0", **TILED)
        tiff.write(padded, subfiletype=1, **TILED)
    return path


def write_mirax(path, pixels, overlap=32, without=(), corner=None):
    """Two levels, each in a data file. `without` is (level, image number) pairs to leave out.

    With `corner`, a table of camera positions puts the scan there on the glass.
    """
    path = path.with_suffix(".mrxs")
    path.write_bytes(jpeg(reduced(pixels, 4)))
    folder, slide_id = path.with_suffix(""), "0" * 32
    folder.mkdir()
    rows = tiles_of(pixels, step=64 - overlap)
    spare = 4 if corner else 0  # Places on the glass that were not scanned.
    down, across = len(rows) + spare, len(rows[0]) + spare
    padded = np.pad(joined(rows), [(0, 64), (0, 64), (0, 0)], "edge")
    index = bytearray(f"01.02{slide_id}".encode() + struct.pack("<4i", 45, 0, 0, 0))
    sections = ""
    for level, factor in enumerate((1, 2)):
        stored, data, entries = reduced(padded, factor), b"header", []
        for y in range(0, down - spare, factor):
            for x in range(0, across - spare, factor):
                if (level, y * across + x) not in without:
                    image = jpeg(stored[y * 64 // factor :, x * 64 // factor :][:64, :64])
                    entries += [y * across + x, len(data), len(image), level]
                    data += image
        (folder / f"Data{level:04}.dat").write_bytes(data)
        struct.pack_into("<i", index, 45 + 4 * level, len(index))
        page = [0, len(index) + 8, len(entries) // 4, 0, *entries]
        index += struct.pack(f"<{len(page)}i", *page)
        sections += (
            f"[LEVEL_{level}]\nIMAGE_CONCAT_FACTOR = {level}\nIMAGE_FORMAT = JPEG\n"
            "DIGITIZER_WIDTH = 64\nDIGITIZER_HEIGHT = 64\nIMAGE_FILL_COLOR_BGR = 16777215\n"
        )
        for axis in "XY":
            sections += f"OVERLAP_{axis} = {overlap / factor}\n"
            sections += f"MICROMETER_PER_PIXEL_{axis} = {0.5 * factor}\n"
    layers = "NONHIER_COUNT = 0"
    if corner:
        layers = "NONHIER_COUNT = 1\nNONHIER_0_NAME = VIMSLIDE_POSITION_BUFFER\nNONHIER_0_COUNT = 1"
        table = b"".join(
            struct.pack("<Bii", 1, corner[0] + x * (64 - overlap), corner[1] + y * (64 - overlap))
            for y, x in np.ndindex(down, across)
        )
        (folder / "Data0001.dat").write_bytes(data + table)
        struct.pack_into("<i", index, 41, at := len(index))
        index += struct.pack("<10i", at + 4, 0, at + 12, 1, 0, 0, 0, len(data), len(table), 1)
    (folder / "Index.dat").write_bytes(index)
    (folder / "Slidedat.ini").write_text(
        f"[GENERAL]\nSLIDE_ID = {slide_id}\nSLIDE_NAME = {SERIAL} é\nIMAGENUMBER_X = {across}\n"
        f"IMAGENUMBER_Y = {down}\n[HIERARCHICAL]\nINDEXFILE = Index.dat\nHIER_COUNT = 1\n"
        f"{layers}\n = no key\nHIER_0_NAME = Slide zoom level\nHIER_0_COUNT = 2\n"
        "HIER_0_VAL_0_SECTION = LEVEL_0\nHIER_0_VAL_1_SECTION = LEVEL_1\n"
        f"[DATAFILE]\nFILE_COUNT = 2\nFILE_0 = Data0000.dat\nFILE_1 = Data0001.dat\n{sections}",
        "utf-8-sig",
        newline="\r\n",
    )
    return path


def write_dicom_series(path, pixels):
    for factor in 4, 1:
        named = write_dicom(
            path / f"{factor}.dcm",
            reduced(pixels, factor),
            mpp=0.5 * factor,
            syntax=uid.JPEGBaseline8Bit,
            Manufacturer="Acme",
            ManufacturerModelName="Scan 2",
            DeviceSerialNumber=SERIAL,
        )
    return named


WRITERS = {
    "svs": write_svs,
    "svs jpeg 2000": lambda path, pixels: write_svs(path, pixels, ycbcr=True),
    "ndpi": write_ndpi,
    "scn": write_scn,
    "bif": write_bif,
    "trestle": write_trestle,
    "philips": write_philips,
    "mirax": lambda path, pixels: write_mirax(path, pixels, corner=(100, 60)),
    "dicom": write_dicom_series,
    "tiff": write_pyramid,
}
