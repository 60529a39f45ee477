"""What each file format gives to `Slide`: levels of stored tiles, and what the header states."""

import io
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

from numpy.typing import NDArray

from secondread import limits
from secondread.errors import Code, SecondreadError
from secondread.slides.seen import Gaps

Samples = NDArray[Any]
Span = tuple[int, int]
Colours = Literal["rgb", "grey", "cmyk"]

_SAMPLE_PIXELS, _SAMPLE_TILES = 2_200_000, 32
_GAP_BYTES = 256  # Ranges this close are fetched as one: formats put small headers between tiles.
CUT_SHORT = "The image is cut short: part of the file is missing. Copy it again."


@dataclass(frozen=True, eq=False)
class Level:
    """One resolution, as a grid of tiles numbered in reading order. A strip is a wide tile.

    `decode` gives each tile asked for as (height, width, samples), in the stored type and perhaps
    padded, or None where nothing was scanned. A sample after those of the colours is alpha.
    `gaps` says the same of the whole level without decoding. `downsample` is the full-resolution
    pixels to one of these, across and down, where the file states it.
    """

    width_px: int
    height_px: int
    tile_width_px: int
    tile_height_px: int
    decode: Callable[[Sequence[int]], list[Samples | None]]
    gaps: Gaps | None = None
    downsample: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        if min(self.width_px, self.height_px, self.tile_width_px, self.tile_height_px) < 1:
            raise SecondreadError("The image has no pixels. Export it again.")
        if (
            self.width_px * self.height_px > limits.MAX_SLIDE_PIXELS
            or max(self.width_px, self.height_px) > limits.MAX_SLIDE_SIDE_PX
            or self.tile_count > limits.MAX_STORED_TILES
        ):
            raise SecondreadError(
                f"The image is {self.width_px:,} x {self.height_px:,} pixels in "
                f"{self.tile_count:,} tiles. The limits are {limits.MAX_SLIDE_PIXELS:,} pixels, "
                f"{limits.MAX_SLIDE_SIDE_PX:,} on a side and {limits.MAX_STORED_TILES:,} tiles. "
                "Export the tissue in parts.",
                Code.TOO_LARGE,
            )
        if self.tile_pixels > limits.MAX_UNTILED_PIXELS:
            raise SecondreadError(
                f"The image stores {self.tile_width_px:,} x {self.tile_height_px:,} pixels in one "
                f"piece, and the limit is {limits.MAX_UNTILED_PIXELS:,}. Save it as a tiled TIFF: "
                "vips tiffsave IN OUT.tif --tile --pyramid --bigtiff --compression deflate",
                Code.TOO_LARGE,
            )

    @property
    def columns(self) -> int:
        return -(-self.width_px // self.tile_width_px)

    @property
    def tile_count(self) -> int:
        return self.columns * -(-self.height_px // self.tile_height_px)

    @property
    def tile_pixels(self) -> int:
        return self.tile_width_px * self.tile_height_px

    def box(self, index: int) -> tuple[int, int, int, int]:
        """Left, top, width and height of the part of a tile that is inside the image."""
        row, column = divmod(index, self.columns)
        left, top = column * self.tile_width_px, row * self.tile_height_px
        return (
            left,
            top,
            min(self.tile_width_px, self.width_px - left),
            min(self.tile_height_px, self.height_px - top),
        )

    def sample_tiles(self) -> Iterator[Samples]:
        """Scanned tiles from all over the level. Damage is left for the read that meets it."""
        wanted = min(max(_SAMPLE_PIXELS // self.tile_pixels, 1), _SAMPLE_TILES)
        # Golden-ratio steps never fall into line with the grid's columns, as a fixed stride can.
        spread = {int((0.5 + step * 0.6180339887) % 1 * self.tile_count) for step in range(wanted)}
        for index in range(self.tile_count) if wanted >= self.tile_count else sorted(spread):
            with suppress(DamageError):
                (tile,) = self.decode([index])
                if tile is not None:
                    _, _, width, height = self.box(index)
                    yield tile[:height, :width]


@dataclass(frozen=True)
class Pyramid:
    """The levels of one scene, largest first, and never a label or macro image."""

    levels: Sequence[Level]
    mpp: tuple[float, float] | None
    colours: Colours
    icc_profile: bytes | None = None
    fluorescence: bool = False

    def downsample(self, level: Level) -> tuple[float, float]:
        """Full-resolution pixels to one of `level`.

        A format that states none has levels that span the same area: the factor is then a whole
        number, if rounding explains the level's size.
        """
        if level.downsample:
            return level.downsample
        width, height = self.levels[0].width_px, self.levels[0].height_px
        factor = round(max(width, height) / max(level.width_px, level.height_px))
        if max(abs(width / factor - level.width_px), abs(height / factor - level.height_px)) < 1:
            return factor, factor
        return width / level.width_px, height / level.height_px


@dataclass(frozen=True)
class Scan:
    """A file's scenes, in its own order. `scanner` is the maker and model, or empty."""

    scenes: Sequence[Pyramid]
    scanner: str = ""


def scanner_name(maker: object, model: object = None) -> str:
    """Short printable text that names the maker once."""
    maker, model = (
        " ".join("".join(c if c.isprintable() else " " for c in str(part or "")[:200]).split())
        for part in (maker, model)
    )
    return (model if model.lower().startswith(maker.lower()) else f"{maker} {model}").strip()[:80]


class SharedFile:
    """A seekable file that threads read by byte range. Hold `lock` to use `file` itself.

    `path` is where it is on this machine, if it is there whole.
    """

    def __init__(self, file: BinaryIO) -> None:
        self.file = file
        self.size = file.seek(0, 2)
        self.lock = threading.RLock()
        self._raw = getattr(file, "raw", file)
        is_local = isinstance(self._raw, io.FileIO) and isinstance(file.name, str | Path)
        self.path = Path(file.name).resolve() if is_local else None

    def check_unchanged(self) -> None:
        """For reads that go by `path`: raises if a registered file is no longer what was hashed."""
        getattr(self._raw, "check_unchanged", lambda: None)()

    def read(self, offset: int, length: int) -> bytes:
        if offset + length > self.size:
            raise SecondreadError(CUT_SHORT)
        with self.lock:
            self.file.seek(offset)
            content = self.file.read(length)
        if len(content) < length:
            raise SecondreadError(CUT_SHORT)
        return content

    def read_spans(self, spans: Sequence[Span]) -> list[bytes]:
        """The bytes of each (offset, length). Neighbours cost one request to an object store."""
        runs: list[list[Span]] = []
        for span in sorted({span for span in spans if span[1]}):
            if runs and 0 <= span[0] - sum(runs[-1][-1]) <= _GAP_BYTES:
                runs[-1].append(span)
            else:
                runs.append([span])
        pieces = {}
        for run in runs:
            start = run[0][0]
            content = self.read(start, sum(run[-1]) - start)
            for offset, length in run:
                pieces[offset, length] = content[offset - start : offset - start + length]
        return [pieces.get(span, b"") for span in spans]


class DamageError(SecondreadError):
    """The bytes were fetched, and cannot be decoded."""


@contextmanager
def damage_reported(part: str) -> Iterator[None]:
    """The boundary with the decoders, which raise almost any type of error on a damaged file."""
    try:
        yield
    except (SecondreadError, MemoryError, ConnectionError):
        raise
    except Exception as error:
        raise DamageError(
            f"The image is damaged or cut short: {part} cannot be decoded. "
            "Copy the file again, or export it again from the scanner."
        ) from error
