"""3DHISTECH's MIRAX. OpenSlide places its overlapping photographs."""

import io
import struct
from collections.abc import Iterator, Sequence
from contextlib import ExitStack

import numpy as np

from secondread import limits
from secondread.arrays import BoolArray, IntArray
from secondread.errors import SecondreadError
from secondread.slides.mirax_files import DESCRIPTION, Description, incomplete
from secondread.slides.pyramid import CUT_SHORT, Scan, SharedFile
from secondread.slides.seen import Gaps
from secondread.slides.vendor import VendorSlide, holds_all

_USERS_TEXT = ("SLIDE_NAME", "PROJECT_NAME")
_POSITION_LAYERS = {"VIMSLIDE_POSITION_BUFFER", "StitchingIntensityLayer"}
_INDEX_VERSION = "01.02"


def read_mirax(files: Sequence[SharedFile], stack: ExitStack) -> Scan:
    description = Description(files[0].file)
    keys = description.file_keys()
    if len(files) != 1 + len(keys):
        raise incomplete()
    stored = list(_stored_images(description, files[1], files[2:]))
    # The names become ours, so that none in the description can lead to another file.
    for number, key in enumerate(keys):
        description.set(*key, str(number))
    for name in _USERS_TEXT:
        description.remove_option("GENERAL", name)
    description.write(text := io.StringIO(), space_around_delimiters=False)
    rewritten = SharedFile(io.BytesIO(text.getvalue().encode("latin-1")))
    named = {f"slide/{number}": file for number, file in enumerate(files[1:])}
    named |= {f"slide/{DESCRIPTION}": rewritten, "slide.mrxs": SharedFile(io.BytesIO())}
    slide = stack.enter_context(VendorSlide("MIRAX", named, "slide.mrxs"))

    full, *reduced = stored
    usable = [holds_all(level, full, slide.downsamples[n]) for n, level in enumerate(reduced, 1)]
    return Scan([slide.pyramid(usable, _gaps(description, full, slide))], "3DHISTECH")


def _level_sections(description: Description) -> list[str]:
    count = description.getint("HIERARCHICAL", "HIER_0_COUNT")
    return [description.get("HIERARCHICAL", f"HIER_0_VAL_{n}_SECTION") for n in range(count)]


def _stored_images(
    description: Description, index: SharedFile, data: Sequence[SharedFile]
) -> Iterator[BoolArray]:
    """For each level, which images of its grid are stored. OpenSlide does not say."""
    general = description["GENERAL"]
    across, down = int(general["IMAGENUMBER_X"]), int(general["IMAGENUMBER_Y"])
    if across * down > limits.MAX_STORED_TILES:
        raise ValueError("The grid is larger than any scanner's.")
    sizes = np.array([file.size for file in data])
    levels_at, _ = _two_numbers(index, len(_INDEX_VERSION + general["SLIDE_ID"]))
    joined = 1
    for level, section in enumerate(_level_sections(description)):
        joined <<= min(description.getint(section, "IMAGE_CONCAT_FACTOR"), 30)
        stored = np.zeros((-(-down // joined), -(-across // joined)), bool)
        for image, offset, length, file in _pages(index, levels_at + 4 * level):
            if (offset + length > sizes[file]).any():
                raise SecondreadError(CUT_SHORT)
            stored[image // across // joined, image % across // joined] = True
        yield stored


def _pages(index: SharedFile, pointer_at: int) -> Iterator[IntArray]:
    """A level's list, a page at a time, as (4, images): number, offset, length and file."""
    (page,) = struct.unpack("<I", index.read(pointer_at, 4))
    budget = index.size  # A list that loops would run on for ever.
    while page:
        count, following = _two_numbers(index, page)
        if (budget := budget - 8 - 16 * count) < 0:
            raise ValueError("The index is longer than its file.")
        entries = np.frombuffer(index.read(page + 8, 16 * count), "<u4")
        yield entries.astype(np.int64).reshape(-1, 4).T
        page = following


def _two_numbers(index: SharedFile, offset: int) -> tuple[int, int]:
    first, second = struct.unpack("<II", index.read(offset, 8))
    return first, second


def _gaps(description: Description, stored: BoolArray, slide: VendorSlide) -> Gaps | None:
    """Only for images on a plain grid. Otherwise OpenSlide leaves a photograph that full
    resolution lacks out of every level.
    """
    full = description[_level_sections(description)[0]]
    placed = _POSITION_LAYERS & set(description["HIERARCHICAL"].values())
    if placed or float(full["OVERLAP_X"]) or float(full["OVERLAP_Y"]):
        return None
    width, height = int(full["DIGITIZER_WIDTH"]), int(full["DIGITIZER_HEIGHT"])
    return Gaps.of(~stored[slide.top_px // height :, slide.left_px // width :], width, height)
