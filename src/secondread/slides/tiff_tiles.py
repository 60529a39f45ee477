"""The tiles and strips of a TIFF page, fetched by byte range and decoded by tifffile."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffFrame, TiffPage

from secondread.errors import SecondreadError
from secondread.slides import jpeg, jpeg2000
from secondread.slides.pyramid import CUT_SHORT, Level, Samples, SharedFile, Span, damage_reported
from secondread.slides.seen import Gaps

Page = TiffPage | TiffFrame
_BAND_ROWS = 64  # Thin strips are joined, and thick uncompressed ones cut, to about this height.
_JPEG_2000 = (COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY)


def tiff_level(file: SharedFile, key: TiffPage, pages: Sequence[Page]) -> Level:
    """A level from one page, or from a page for each channel. `key` has their shared tags."""
    if key.compression not in TIFF.DECOMPRESSORS or key.imagedepth > 1 or key.dtype is None:
        raise SecondreadError(
            "The image uses a TIFF compression or layout that cannot be read. "
            "Export it again with JPEG, JPEG 2000, LZW or Deflate."
        )
    segments = _Segments(file, key, pages)
    joined = max(_BAND_ROWS // max(segments.height_px, 1), 1)

    def decode(indices: Sequence[int]) -> list[Samples | None]:
        stacks = [segments.stacked(index, joined) for index in indices]
        decoded = iter(segments.decode([number for stack in stacks for number in stack]))
        return [segments.join([next(decoded) for _ in stack]) for stack in stacks]

    height = min(segments.height_px * joined, key.imagelength) if joined > 1 else segments.height_px
    level = Level(key.imagewidth, key.imagelength, segments.width_px, height, decode)
    segments.check_complete()
    return replace(level, gaps=segments.gaps())


class _Segments:
    """The separately stored rectangles of a level, numbered in reading order."""

    def __init__(self, file: SharedFile, key: TiffPage, pages: Sequence[Page]) -> None:
        self._file, self._key = file, key
        # tifffile reads these from the file on first use, which must not happen among threads.
        self._decode, self._colormap, self._tables = key.decode, key.colormap, key.jpegtables
        self.width_px = key.tilewidth if key.is_tiled else key.imagewidth
        self.height_px = key.tilelength if key.is_tiled else key.rowsperstrip
        separate = key.samplesperpixel if key.planarconfig == PLANARCONFIG.SEPARATE else 1
        # (planes, segments, 2): offset and length.
        self._spans = np.concatenate(
            [
                np.array([page.dataoffsets, page.databytecounts], np.int64).T.reshape(
                    separate, -1, 2
                )
                for page in pages
            ]
        )
        self._raw = key.is_final and not key.is_tiled
        if self._raw:
            self._cut_into_bands(key.nbytes // separate // key.imagelength)
        self._columns = -(-key.imagewidth // max(self.width_px, 1))
        self._count = self._columns * -(-key.imagelength // max(self.height_px, 1))

    def _cut_into_bands(self, row_bytes: int) -> None:
        """Uncompressed rows can be read from anywhere, however few strips they are declared as."""
        starts = self._spans[:, :1, 0]
        if starts.max() + row_bytes * self._key.imagelength > self._file.size:
            raise SecondreadError(CUT_SHORT)
        tops = np.arange(0, self._key.imagelength, _BAND_ROWS)
        lengths = np.minimum(self._key.imagelength - tops, _BAND_ROWS) * row_bytes
        self._spans = np.stack(np.broadcast_arrays(starts + tops * row_bytes, lengths), axis=2)
        self.height_px = _BAND_ROWS

    def check_complete(self) -> None:
        if self._spans.shape[1] < self._count or self._spans.sum(axis=2).max() > self._file.size:
            raise SecondreadError(CUT_SHORT)

    def gaps(self) -> Gaps | None:
        absent = (self._spans[:, : self._count] == 0).any(axis=(0, 2))
        return Gaps.of(absent.reshape(-1, self._columns), self.width_px, self.height_px)

    def stacked(self, index: int, count: int) -> range:
        """The segments, one under another, that make up a tile `count` segments high."""
        row, column = divmod(index, self._columns)
        first = row * count * self._columns + column
        return range(first, min(first + count * self._columns, self._count), self._columns)

    def decode(self, numbers: list[int]) -> list[Samples | None]:
        planes = len(self._spans)
        chosen = self._spans[:, numbers].swapaxes(0, 1).reshape(-1, 2).tolist()
        spans: list[Span] = [(offset, length if offset else 0) for offset, length in chosen]
        contents = iter(self._file.read_spans(spans))
        return [
            self._samples(number, [next(contents) for _ in range(planes)]) for number in numbers
        ]

    def join(self, parts: list[Samples | None]) -> Samples | None:
        """Segments one under another. Missing ones are black, which later counts as unscanned."""
        present = [part for part in parts if part is not None]
        if len(parts) == 1 or not present:
            return parts[0]
        blank = np.zeros((self.height_px, *present[0].shape[1:]), present[0].dtype)
        with damage_reported("a strip"):
            return np.concatenate([blank if part is None else part for part in parts])

    def _samples(self, number: int, contents: list[bytes]) -> Samples | None:
        if not all(contents):
            return None
        row, column = divmod(number, self._columns)
        key = self._key
        with damage_reported(f"the tile at x {column * self.width_px}, y {row * self.height_px}"):
            planes = [self._plane(number, content) for content in contents]
            samples = planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)
            if (
                key.photometric == PHOTOMETRIC.PALETTE
                and self._colormap is not None
                and len(planes) == 1
            ):
                table = self._colormap.T >> (8 if self._colormap.max() > 255 else 0)
                return np.take(table.astype(np.uint8), samples[..., 0], axis=0)
            return _as_light(samples, key)

    def _plane(self, number: int, content: bytes) -> Samples:
        key = self._key
        if self._raw:
            assert key.dtype is not None
            flat = np.frombuffer(content, key.dtype.newbyteorder(key.parent.byteorder))
            return flat.reshape(-1, key.imagewidth, key.shaped[-1]).astype(key.dtype)
        if key.compression == COMPRESSION.JPEG and (key.shaped[-1], key.bitspersample) == (3, 8):
            return self._jpeg(number, content)
        if key.compression == COMPRESSION.APERIO_JP2000_YCBC:
            return jpeg2000.decode_ycbcr(content)
        if key.compression in _JPEG_2000 and key.photometric == PHOTOMETRIC.YCBCR:
            return jpeg2000.decode_ycbcr(content, or_transformed=True)
        decoded = self._decode(content, number, jpegtables=self._tables, jpegheader=key.jpegheader)
        assert decoded[0] is not None
        return np.asarray(decoded[0][0])

    def _jpeg(self, number: int, content: bytes) -> Samples:
        key = self._key
        if key.jpegheader:  # NDPI: one huge JPEG, cut at its restart markers.
            content = key.jpegheader + content[: -len(jpeg.END)] + jpeg.END
        elif self._tables:
            content = self._tables[: -len(jpeg.END)] + content[len(jpeg.START) :]
        is_rgb = key.photometric == PHOTOMETRIC.RGB
        pixels = jpeg.decode_jpeg(content, self.width_px * self.height_px, is_rgb)
        row, column = divmod(number, self._columns)
        height = min(self.height_px, key.imagelength - row * self.height_px)
        width = min(self.width_px, key.imagewidth - column * self.width_px)
        return pixels[:height, :width].reshape(height, width, 3)  # Raises if it is too small.


def _as_light(samples: Samples, key: TiffPage) -> Samples:
    """Undo the ways in which TIFF stores something other than brightness and then alpha."""
    if key.bitspersample < 8:
        samples = samples.astype(np.uint8) * np.uint8(255 // (2**key.bitspersample - 1))
    if key.photometric == PHOTOMETRIC.MINISWHITE and samples.dtype.kind == "u":
        return ~samples[..., :1]
    if key.photometric == PHOTOMETRIC.YCBCR and key.compression not in TIFF.IMAGE_COMPRESSIONS:
        return jpeg2000.ycbcr_to_rgb(samples)
    if key.extrasamples[:1] == (EXTRASAMPLE.UNSPECIFIED,):
        colours = key.samplesperpixel - len(key.extrasamples)
        # Some writers describe red, green and blue as grey with two extra samples.
        return samples[..., : max(colours, 3) if key.samplesperpixel >= 3 else 1]
    return samples
