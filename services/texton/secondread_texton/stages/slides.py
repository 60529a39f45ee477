"""What both stages need of a slide: its pixels at 0.5 µm, its stain, and checkpoints."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from numpy.typing import NDArray

from secondread.geometry import Window
from secondread.serving.workspace import Workspace
from secondread.store.parts import Part
from secondread.v1.work_pb2 import SlideRef
from secondread_texton.maps import MPP, Stain
from secondread_texton.sampling import Reader, measure_stain

VERSION = 3
_OVERVIEW_PX = 512


@dataclass(frozen=True)
class Source:
    read: Reader
    whole: Window
    stain: Stain


@contextmanager
def open_source(workspace: Workspace, ref: SlideRef, strict: bool = False) -> Iterator[Source]:
    """The stain is measured on the whole slide, so a region's result depends on no other region.

    Unless it is `strict`, a damaged tile reads as glass, and so is not counted.
    """
    with workspace.slide(ref) as slide:
        whole = slide.frame.whole(MPP)
        key = workspace.key("texton-stain", VERSION, slide=ref)
        if found := workspace.store.read(key):
            stain = Stain(**Part.decode(found[0]).arrays)
        else:
            slide.require_brightfield()
            stain = measure_stain(
                partial(slide.read, strict=False), whole, slide.overview(_OVERVIEW_PX)
            )
            workspace.store.put(key, Part({}, vars(stain)).encode())
        yield Source(partial(slide.read, strict=strict), whole, stain)


def recall(workspace: Workspace, key: str) -> NDArray[Any] | None:
    """A checkpoint, if there is one."""
    found = workspace.store.read(key)
    return Part.decode(found[0], "checkpoint").arrays["array"] if found else None


def remember(workspace: Workspace, key: str, array: NDArray[Any]) -> None:
    workspace.store.put(key, Part({}, {"array": array}).encode())
