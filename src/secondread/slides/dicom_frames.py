"""The frames of one DICOM instance: found by wsidicom, and fetched by byte range."""

import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from pydicom import DataElement, uid
from pydicom.encaps import generate_fragments, parse_fragments
from pydicom.tag import BaseTag, Tag
from upath import UPath
from wsidicom.codec import Decoder
from wsidicom.errors import WsiDicomFileError, WsiDicomNotSupportedError
from wsidicom.file.io import OffsetTableType, WsiDicomReader, WsiDicomReadIO

from secondread.arrays import IntArray
from secondread.errors import SecondreadError
from secondread.slides import jpeg2000
from secondread.slides.jpeg import decode_jpeg
from secondread.slides.pyramid import CUT_SHORT, Samples, SharedFile, damage_reported

# wsidicom logs what it finds odd, with the slide's UIDs.
logging.getLogger("wsidicom").setLevel(logging.CRITICAL + 1)

_ITEM_HEADER_BYTES, _PIXEL_DATA_HEADER_BYTES = 8, 12
_LEFT_AS_STORED = (*uid.JPEGLSTransferSyntaxes, uid.RLELossless, *uid.UncompressedTransferSyntaxes)
_DELIMITER = b"\xfe\xff\xdd\xe0\0\0\0\0"
_TAIL_BYTES = 1 << 16  # Padding, or a TIFF's directory, may follow the last frame.


class _Stream(WsiDicomReadIO):  # type: ignore[misc]
    """Supplies the Study Instance UID, which wsidicom requires and some anonymisers remove."""

    def read_elements_until(self, stop_tag: BaseTag, into: dict[BaseTag, Any]) -> Any:
        into[Tag("StudyInstanceUID")] = DataElement("StudyInstanceUID", "UI", "0")
        return super().read_elements_until(stop_tag, into)


class Instance:
    """`dataset` is wsidicom's reading of the `header`."""

    def __init__(self, file: SharedFile) -> None:
        self._file = file
        self._stream = _Stream(file.file, UPath("memory://slide"))
        try:
            self._reader = WsiDicomReader(self._stream)
        except WsiDicomNotSupportedError:
            raise SecondreadError(
                "The DICOM slide's header is cut short, or its pixels are stored in a way that "
                "cannot be read. Export it again in 8-bit colour, as JPEG or JPEG 2000."
            ) from None
        self.dataset = self._reader.dataset
        self.header = self.dataset.as_dataset()
        self._syntax = self._reader.transfer_syntax
        self._shape = self.header.Rows, self.header.Columns, self.dataset.samples_per_pixel
        self._photometric = self.dataset.photometric_interpretation
        self._decoder = Decoder.create(
            self._syntax,
            self.dataset.samples_per_pixel,
            self.dataset.bits,
            self.dataset.tile_size,
            self._photometric,
        )
        if not 0 < self.dataset.frame_count < file.size:
            raise SecondreadError(CUT_SHORT)
        self._table = self._reader.offset_table_type
        # With no table, finding the frames visits each one, so it waits until one is wanted.
        if self._table != OffsetTableType.EMPTY or not self._ends_whole():
            _ = self._spans

    def fetch(self, frames: Sequence[int]) -> list[bytes]:
        with self._file.lock:
            spans = self._spans[list(frames)].tolist()
        return self._file.read_spans([(offset, length) for offset, length in spans])

    def decode(self, content: bytes) -> Samples:
        """(rows, columns, samples), RGB or grey."""
        if self._syntax.is_encapsulated:
            content = b"".join(generate_fragments(content))
        rows, columns, count = self._shape
        is_ycbcr = self._photometric.startswith("YBR")
        if self._syntax == uid.JPEGBaseline8Bit and count == 3:
            samples = decode_jpeg(content, rows * columns, stored_as_rgb=not is_ycbcr)
        elif self._syntax in uid.JPEG2000TransferSyntaxes and is_ycbcr:
            samples = jpeg2000.decode_ycbcr(content, self._photometric in ("YBR_ICT", "YBR_RCT"))
        else:
            samples = self._decoder.decode(content)
            if is_ycbcr and self._syntax in _LEFT_AS_STORED:
                samples = jpeg2000.ycbcr_to_rgb(samples)
        return np.asarray(samples).reshape(self._shape)

    def _ends_whole(self) -> bool:
        length = min(self._file.size, _TAIL_BYTES)
        return _DELIMITER in self._file.read(self._file.size - length, length)

    @cached_property
    def _spans(self) -> IntArray:
        """(frames, 2): offset and length, with the headers of a frame's items."""
        try:
            with damage_reported("its list of frames"):
                spans = self._listed()
        except SecondreadError as error:  # Not one tile's damage: no frame can be found.
            raise SecondreadError(error.message, error.code) from None
        if spans.sum(axis=1).max() > self._file.size:
            raise SecondreadError(CUT_SHORT)
        if self._syntax.is_encapsulated:
            spans += (-_ITEM_HEADER_BYTES, _ITEM_HEADER_BYTES)
            with damage_reported("its last frame"):  # wsidicom gives only its first item.
                last = spans[:, 0].argmax()
                spans[last, 1] = self._items_from(spans[last, 0])[-1] - spans[last, 0]
        return spans

    def _listed(self) -> IntArray:
        try:
            return np.array(list(self._reader.frame_index), np.int64)
        except WsiDicomFileError:
            if self._table != OffsetTableType.EMPTY:
                raise
        # Frames in several items, with no table: each frame begins as the first does.
        self._stream.read_dataset_from(self._stream.dataset_position, Tag("PixelData"))
        *starts, end = self._items_from(self._stream.tell() + _PIXEL_DATA_HEADER_BYTES)[1:]
        heads = self._file.read_spans([(at + _ITEM_HEADER_BYTES, 3) for at in starts])
        bounds = np.array([at for at, head in zip(starts, heads, strict=True) if head == heads[0]])
        if len(bounds) != self.dataset.frame_count:
            raise SecondreadError(CUT_SHORT)
        lengths = np.diff(bounds, append=end)
        return np.column_stack([bounds + _ITEM_HEADER_BYTES, lengths - _ITEM_HEADER_BYTES])

    def _items_from(self, offset: int) -> list[int]:
        """Where each item from here on starts, and where the last ends."""
        self._file.file.seek(offset)
        _, starts = parse_fragments(self._file.file)
        length = int.from_bytes(self._file.read(starts[-1] + 4, 4), "little")
        end = starts[-1] + _ITEM_HEADER_BYTES + length
        if self._file.read(end, len(_DELIMITER))[:4] != _DELIMITER[:4]:
            raise SecondreadError(CUT_SHORT)
        return [*starts, end]
