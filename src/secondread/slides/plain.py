"""PNG and JPEG, which can only be decoded whole."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import ExifTags, Image
from PIL.JpegImagePlugin import JpegImageFile
from PIL.PngImagePlugin import PngImageFile

from secondread.slides.jpeg import decode_jpeg
from secondread.slides.pyramid import (
    Colours,
    Level,
    Pyramid,
    Samples,
    Scan,
    SharedFile,
    damage_reported,
    scanner_name,
)
from secondread.slides.resolution import MICROMETRES_PER_INCH, mpp_from_density

PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
JPEG_SIGNATURE = b"\xff\xd8\xff"
_PNG_DEPTH_AT = 24
_COLOURS: dict[str, Colours] = {"L": "grey", "LA": "grey", "I;16": "grey", "CMYK": "cmyk"}
# For each EXIF orientation: whether to swap the axes, then the direction of rows and of columns.
_ORIENTATIONS = {
    2: (False, 1, -1),
    3: (False, -1, -1),
    4: (False, -1, 1),
    5: (True, 1, 1),
    6: (True, 1, -1),
    7: (True, -1, -1),
    8: (True, -1, 1),
}


def read_plain(file: SharedFile) -> Scan:
    """One level of one tile, turned as its EXIF orientation says."""
    is_png = file.read(0, len(PNG_SIGNATURE)) == PNG_SIGNATURE
    # The format's own class, because `Image.open` has a size limit of its own that only warns.
    image_class = PngImageFile if is_png else JpegImageFile
    deep = is_png and file.read(_PNG_DEPTH_AT, 1) == b"\x10"
    file.file.seek(0)
    header = image_class(file.file)
    # The base class reads only the header; PNG's own method would decode the pixels.
    exif = Image.Image.getexif(header)
    orientation = exif.get(ExifTags.Base.Orientation, 1)
    swap, down, across = _ORIENTATIONS.get(orientation, (False, 1, 1))
    colours = _COLOURS.get(header.mode, "rgb")

    def decode(_: Sequence[int]) -> list[Samples | None]:
        content = file.read(0, file.size)
        with damage_reported("its picture"):
            if deep:
                samples = _decode_16_bit_png(content, colours)
            elif not is_png and header.mode == "RGB":
                samples = decode_jpeg(content, header.width * header.height)
            else:
                image: Image.Image = image_class(io.BytesIO(content))
                if image.mode in ("P", "1") or "transparency" in image.info:
                    image = image.convert("LA" if colours == "grey" else "RGBA")
                samples = np.atleast_3d(np.asarray(image))
        return [(samples.swapaxes(0, 1) if swap else samples)[::down, ::across]]

    order = -1 if swap else 1
    width, height = header.size[::order]
    dpi_x, dpi_y = header.info.get("dpi", (0, 0))[::order]
    pyramid = Pyramid(
        [Level(width, height, width, height, decode)],
        mpp_from_density(float(dpi_x), float(dpi_y), MICROMETRES_PER_INCH),
        colours,
        header.info.get("icc_profile"),
    )
    return Scan(
        [pyramid], scanner_name(exif.get(ExifTags.Base.Make), exif.get(ExifTags.Base.Model))
    )


def _decode_16_bit_png(content: bytes, colours: Colours) -> Samples:
    """Pillow keeps only the high byte of colour, which would leave 12-bit images nearly black."""
    import imagecodecs

    samples = np.atleast_3d(imagecodecs.png_decode(content))
    return samples[..., [0, 0, 0, 1]] if colours == "rgb" and samples.shape[2] == 2 else samples
