"""The frames of one DICOM instance, fetched by byte range (DICOM PS3.5, section 8 and A.4)."""

import struct
from collections.abc import Sequence

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.encaps import generate_fragments, parse_basic_offsets
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import convert_color_space
from pydicom.pixels.utils import as_pixel_options

from secondread.errors import SecondreadError
from secondread.slides.jpeg import decode_jpeg
from secondread.slides.pyramid import CUT_SHORT, Samples, SharedFile

_ITEM = b"\xfe\xff\x00\xe0"
_DELIMITER = b"\xfe\xff\xdd\xe0"
_ITEM_HEADER_BYTES = 8
_JPEG_XL = ("1.2.840.10008.1.2.4.110", "1.2.840.10008.1.2.4.111", "1.2.840.10008.1.2.4.112")
_DECODERS = (
    dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k_decode")
    | dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls_decode")
    | dict.fromkeys(_JPEG_XL, "jpegxl_decode")
)
_NATIVE = (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)


class Frames:
    """`pixels_at` is the offset of the Pixel Data element."""

    def __init__(self, file: SharedFile, header: Dataset, pixels_at: int) -> None:
        self.header, self._file = header, file
        self.count = int(header.get("NumberOfFrames") or 1)
        self._syntax = header.file_meta.TransferSyntaxUID
        self._shape = header.Rows, header.Columns, header.SamplesPerPixel
        self._photometric = header.PhotometricInterpretation
        if self._syntax not in (*_NATIVE, *_DECODERS, *uid.JPEGTransferSyntaxes):
            raise SecondreadError(
                "The DICOM slide uses a transfer syntax that cannot be read. "
                "Export it again as JPEG, JPEG 2000, JPEG-LS or uncompressed."
            )
        self._start = pixels_at + (8 if self._syntax == uid.ImplicitVRLittleEndian else 12)
        if self._syntax in _NATIVE:
            self._options = as_pixel_options(header, number_of_frames=1, pixel_keyword="PixelData")
            size = int(np.prod(self._shape)) * header.BitsAllocated // 8
            if not size or self._start + self.count * size > file.size:
                raise SecondreadError(CUT_SHORT)
            self._bounds = self._start + np.arange(self.count + 1) * size
        else:
            self._bounds = self._encapsulated_bounds()

    def fetch(self, frames: Sequence[int]) -> list[bytes]:
        edges = [self._bounds[frame : frame + 2].tolist() for frame in frames]
        return self._file.read_spans([(start, stop - start) for start, stop in edges])

    def decode(self, content: bytes) -> Samples:
        """(rows, columns, samples), RGB or grey."""
        if self._syntax in _NATIVE:
            samples, _ = get_decoder(self._syntax).as_array(content, **self._options)
            return samples.reshape(self._shape)
        content = b"".join(generate_fragments(content))
        if self._syntax in _DECODERS:
            samples = getattr(imagecodecs, _DECODERS[self._syntax])(content)
            if self._photometric == "YBR_FULL":
                samples = convert_color_space(samples, "YBR_FULL", "RGB")
        elif self._syntax == uid.JPEGBaseline8Bit and self._shape[2] == 3:
            pixels = self.header.Rows * self.header.Columns
            samples = decode_jpeg(content, pixels, stored_as_rgb=self._photometric == "RGB")
        else:
            samples = imagecodecs.jpeg_decode(content)
        return np.asarray(samples).reshape(self._shape)

    def _encapsulated_bounds(self) -> Samples:
        """(frames + 1,): where each frame's items start, and where the last ends."""
        _, table_bytes = self._item(self._start)
        table = self._file.read(self._start, _ITEM_HEADER_BYTES + table_bytes)
        first = self._start + len(table)
        offsets = np.frombuffer(self.header.get("ExtendedOffsetTable") or b"", "<u8").tolist()
        starts = [first + offset for offset in offsets or parse_basic_offsets(table)]
        # With no table every item is visited; with one, only those of the last frame.
        items = [starts[-1] if starts else first]
        while (item := self._item(items[-1]))[0] == _ITEM:
            items.append(items[-1] + _ITEM_HEADER_BYTES + item[1])
        if not starts:
            starts = items[:-1]
            if len(starts) > self.count:  # Frames in several items: each begins as the first does.
                heads = self._file.read_spans([(at + _ITEM_HEADER_BYTES, 3) for at in starts])
                starts = [at for at, head in zip(starts, heads, strict=True) if head == heads[0]]
        bounds = np.array([*starts, items[-1]])
        if item[0] != _DELIMITER or len(starts) != self.count or (np.diff(bounds) <= 0).any():
            raise SecondreadError(CUT_SHORT)
        return bounds

    def _item(self, offset: int) -> tuple[bytes, int]:
        tag, length = struct.unpack("<4sI", self._file.read(offset, _ITEM_HEADER_BYTES))
        return tag, length
