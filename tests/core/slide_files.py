"""Small slides in each format, for the reader's tests."""

import imagecodecs
import numpy as np
import pydicom
import tifffile
from PIL import Image
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, encapsulate_extended

from secondread.geometry import Window
from secondread.slides import open_path


def picture(height=200, width=300, seed=0):
    """Smooth pink and purple, different everywhere, and nowhere near black or white."""
    y, x = np.mgrid[:height, :width]
    phases = np.random.default_rng(seed).uniform(0, 6, 3)
    waves = np.stack([np.sin(x / 9 + p) * np.cos(y / 13 - p) for p in phases], axis=2)
    return (np.array([190, 120, 180]) + 45 * waves).astype(np.uint8)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(20, 256, (height, width, 3), np.uint8)


def write_tiff(path, pixels, mpp=0.5, **options):
    defaults = {
        "photometric": "rgb",
        "resolution": (1e4 / mpp, 1e4 / mpp),
        "resolutionunit": "centimeter",
    }
    tifffile.imwrite(path, pixels, **defaults | options)
    return path


def read_whole(path):
    with open_path(path, mpp=1) as slide:
        return slide.read(Window(0, 0, slide.width_px, slide.height_px, 1))


def difference(first, second):
    assert first.shape == second.shape
    return np.abs(first.astype(int) - second).max()


def item(**elements):
    dataset = Dataset()
    dataset.update(elements)
    return [dataset]


def write_dicom(
    path,
    pixels,
    *,
    mpp=0.5,
    flavour="VOLUME",
    syntax=uid.ExplicitVRLittleEndian,
    table="basic",
    kept=None,
    series="1.2.3",
    **elements,
):
    """Frames of 64 pixels. With `kept`, only those tiles, in that order, with their positions."""
    height, width, _ = pixels.shape
    padded = np.pad(pixels, ((0, -height % 64), (0, -width % 64), (0, 0)), mode="edge")
    corners = [(y, x) for y in range(0, height, 64) for x in range(0, width, 64)]
    corners = corners if kept is None else [corners[index] for index in kept]
    tiles = [np.ascontiguousarray(padded[y : y + 64, x : x + 64]) for y, x in corners]
    measures = item(PixelSpacing=[mpp / 1000] * 2)
    (header,) = item(
        SOPClassUID=uid.VLWholeSlideMicroscopyImageStorage,
        SOPInstanceUID=uid.generate_uid(
            entropy_srcs=[flavour, str(width), str(kept), series, str(elements)]
        ),
        SeriesInstanceUID=series,
        ImageType=["ORIGINAL", "PRIMARY", flavour, "NONE"],
        TotalPixelMatrixRows=height,
        TotalPixelMatrixColumns=width,
        Rows=64,
        Columns=64,
        NumberOfFrames=len(tiles),
        SamplesPerPixel=3,
        PlanarConfiguration=0,
        PhotometricInterpretation="YBR_FULL_422" if syntax == uid.JPEGBaseline8Bit else "RGB",
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        DimensionOrganizationType="TILED_FULL" if kept is None else "TILED_SPARSE",
        SharedFunctionalGroupsSequence=item(PixelMeasuresSequence=measures),
    )
    if kept is not None:
        header.PerFrameFunctionalGroupsSequence = [
            item(
                PlanePositionSlideSequence=item(
                    RowPositionInTotalImagePixelMatrix=y + 1,
                    ColumnPositionInTotalImagePixelMatrix=x + 1,
                )
            )[0]
            for y, x in corners
        ]
    header.update(elements)
    if syntax.is_compressed:
        encode = {
            uid.JPEGBaseline8Bit: lambda tile: imagecodecs.jpeg8_encode(tile, level=98),
            uid.JPEG2000Lossless: lambda tile: imagecodecs.jpeg2k_encode(tile, codecformat="j2k"),
            uid.JPEGLSLossless: imagecodecs.jpegls_encode,
        }[syntax]
        frames = [bytes(encode(tile)) for tile in tiles]
        if table == "extended":
            header.PixelData, header.ExtendedOffsetTable, header.ExtendedOffsetTableLengths = (
                encapsulate_extended(frames)
            )
        else:
            header.PixelData = encapsulate(
                frames, 1 + ("fragments" in table), table in ("basic", "listed fragments")
            )
    else:
        header.PixelData = np.array(tiles).tobytes()
    header["PixelData"].VR = "OB"
    header.file_meta = pydicom.FileMetaDataset()
    header.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(exist_ok=True)
    header.save_as(path, enforce_file_format=True)
    return path


def spoil_tile(path, index, how, page=0):
    """Make one tile of a TIFF "absent" (no bytes) or "damaged" (zeros)."""
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        stored = tiff.pages[page]
        counts = list(stored.databytecounts)
        if how == "absent":
            counts[index] = 0
            stored.tags["TileByteCounts" if stored.is_tiled else "StripByteCounts"].overwrite(
                counts
            )
        else:
            tiff.filehandle.seek(stored.dataoffsets[index])
            tiff.filehandle.write(bytes(counts[index]))


def write_pyramid(path, pixels, steps=(1, 2, 4), **options):
    for step in steps:
        reduced = np.asarray(Image.fromarray(pixels).reduce(step))
        defaults = {"tile": (64, 64), "compression": "zlib", "metadata": None, "append": step > 1}
        write_tiff(path, reduced, mpp=0.5 * step, subfiletype=int(step > 1), **defaults | options)
    return path
