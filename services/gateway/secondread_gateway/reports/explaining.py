"""A report for each mistaken case of an evaluation, from the classifier that held it out."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from secondread import __version__
from secondread.v1.pictures_pb2 import DrawOverviewRequest
from secondread.v1.result_pb2 import Result
from secondread.v1.work_pb2 import Tile, TileTable
from secondread_gateway.pipeline.bags import Bag
from secondread_gateway.pipeline.exports import region_features
from secondread_gateway.pipeline.results import explained
from secondread_gateway.pipeline.run import Run
from secondread_gateway.pipeline.specimens import Specimen
from secondread_gateway.reports import slide, viewer
from secondread_gateway.reports.mistakes import Evidence, Fault, HeldOut
from secondread_gateway.reports.pages import write_bundle
from secondread_gateway.reports.scenery import (
    FOLDER,
    Box,
    Scenery,
    draw_scenery,
    draw_tiles,
    outline,
)

CASES = "cases/"

_MOST_TILES = 24  # About 6 mm². Drawing all of every slide would cost a second decoding.
_PICTURE_PX = 240
_PICTURE_UM = 240


@dataclass(frozen=True)
class Contender:
    """A method as one fold fitted it, or a model.

    `about` has the fields of a result that tell of it, and `origin` says how it held cases out.
    """

    name: str
    segmenter: str
    classifier: str
    advisory: bool
    about: Result
    origin: str


@dataclass
class _Album:
    """The pictures of one image with one segmenter's nuclei, which its pages share."""

    folder: str
    overview: Tile | None = None
    tiles: list[Tile] = field(default_factory=list)


class Explainer:
    """Keeps the pages of each method's worst answer for each case, by method and case number."""

    def __init__(self, run: Run, classes: Sequence[str]) -> None:
        self.evidence: dict[tuple[str, int], list[Evidence]] = {}
        self._run, self._classes = run, classes
        self._worst: dict[tuple[str, int], HeldOut] = {}
        self._albums: dict[tuple[str, str], _Album] = {}
        self._numbers: dict[str, int] = {}

    def explain(self, contender: Contender, held_out: Sequence[HeldOut]) -> None:
        """The specimens must still be described as they were for `held_out`."""
        self._numbers.setdefault(contender.name, len(self._numbers) + 1)
        first, pages = not self._worst, defaultdict(list)
        for one in held_out:
            key = one.method, one.number
            if one.fault == Fault.NONE or (
                key in self._worst and self._worst[key].gravity <= one.gravity
            ):
                continue
            self._worst[key], self.evidence[key] = one, []
            for image, specimen in enumerate(one.case.bag.specimens):
                shared = specimen.input.sha256, contender.segmenter
                self._albums.setdefault(shared, _Album(f"images/{len(self._albums) + 1}/"))
                pages[shared].append((one, image))
        if first and pages:
            write_bundle(self._run, f"{CASES}viewer/scripts", viewer.script_files())

        def write(shared: tuple[str, str]) -> list[Evidence]:  # An array's cores share an album.
            return [self._write(contender, self._albums[shared], *page) for page in pages[shared]]

        written = self._run.map("explanations", write, list(pages))
        for (one, _), evidence in zip(chain(*pages.values()), chain(*written), strict=True):
            self.evidence[one.method, one.number].append(evidence)

    def _write(self, contender: Contender, album: _Album, one: HeldOut, image: int) -> Evidence:
        run, classes, bag = self._run, self._classes, one.case.bag
        specimen = replace(bag.specimens[image], folder=CASES + album.folder, pictured=album.tiles)
        bags = [Bag([specimen], bag.place)]
        specimen.batches = bags[0].batches  # Of an array, only this core's tables are read.
        result = explained(run, specimen, bags, contender.classifier, classes, contender.advisory)
        del result.cores[:]
        if bag.place:  # The notes and the count are of the whole array.
            del result.notes[:]
            result.nuclei = sum(region.nuclei for region in result.regions)
        result.MergeFrom(contender.about)
        result.classes.extend(classes)
        result.slide_id, result.slide_sha256 = one.case.name, specimen.input.sha256
        result.software_version = __version__

        boxes = [
            outline(region.polygons, result.frame)[1] for region in result.regions[:_MOST_TILES]
        ]
        if tiles := [one for one in _telling_tiles(specimen, boxes) if one.tile not in album.tiles]:
            draw_tiles(run, specimen, tiles)
        album.overview = album.overview or draw_scenery(run, specimen).overview
        scenery, features = Scenery(album.overview, album.tiles), region_features(run, specimen)
        subject = viewer.Subject(result, features, scenery, specimen.heat, None)
        setting = slide.Setting(
            pictures=f"../{album.folder}{FOLDER}",
            scripts="../viewer/",
            index=("../../report.html#mistakes", "Evaluation"),
            preface=self._preface(contender, one, image),
        )
        name = f"{self._numbers[one.method]}-{one.number + 1}-{image + 1}/"
        data = chain(viewer.tissue_files(subject), viewer.answer_files(subject))
        files = chain(
            [("report.html", slide.page(subject, setting))],
            ((FOLDER + member, content) for member, content in data),
        )
        write_bundle(run, f"{CASES}{name}page", files)
        picture = f"{CASES}{name}picture.jpg"
        window = _close_up(result, boxes)
        request = DrawOverviewRequest(slide=specimen.ref, window=window, output=run.output(picture))
        run.segmenter.DrawOverview(request)
        anchor = f"#region-{bag.place.region_id}" if bag.place else ""
        suspicion = max((region.score for region in result.regions), default=0)
        return Evidence(f"{CASES}{name}report.html{anchor}", picture, suspicion)

    def _preface(self, contender: Contender, one: HeldOut, image: int) -> str:
        text = f"Labelled {self._classes[one.case.label]}. {contender.origin}"
        if (images := len(one.case.bag.specimens)) > 1:
            text += (
                f" This is image {image + 1} of {images}, read alone. The answer for all of them "
                f"was: {one.reading(self._classes).title}."
            )
        return text


def _telling_tiles(specimen: Specimen, boxes: Sequence[Box]) -> list[TileTable]:
    """Those under the most suspicious regions, whose `boxes` are in order."""
    tiles = [(Box.of_tile(table.tile), table) for table in specimen.nuclei]
    under = {id(table): table for box in boxes for tile, table in tiles if box.meets(tile)}
    return list(under.values())[:_MOST_TILES]


def _close_up(result: Result, boxes: Sequence[Box]) -> Tile:
    """A window on the most suspicious region, or on the whole image if it has none."""
    frame = result.frame
    whole = Box.of_pixels(frame, 0, 0, frame.width_px, frame.height_px)
    x, y, side, _ = (boxes[0] if boxes else whole).square(_PICTURE_UM)
    width, height = min(side, whole.width_um), min(side, whole.height_um)
    x, y = min(max(x, 0), whole.width_um - width), min(max(y, 0), whole.height_um - height)
    mpp = max(width, height) / _PICTURE_PX
    x_px, y_px, width_px, height_px = (int(um / mpp) for um in (x, y, width, height))
    return Tile(x_px=x_px, y_px=y_px, width_px=width_px or 1, height_px=height_px or 1, mpp=mpp)
