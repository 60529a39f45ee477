"""Dice, AJI and panoptic quality of each segmenter, on the label images that the stages write."""

import argparse
import io
import runpy
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import shapely
import tifffile
from PIL import Image

from secondread import messages
from secondread.arrays import IntArray
from secondread.serving.workspace import Workspace
from secondread.store import FolderStore
from secondread.store.sources import link_files
from secondread.v1 import nuclei_pb2, work_pb2
from secondread_segmenter.nuclei.segmenters import VERSIONS
from secondread_segmenter.nuclei.tiles import MPP
from secondread_segmenter.stages.labels import write_labels
from secondread_segmenter.stages.nuclei import fit_segmenter
from secondread_segmenter.stages.tiles import segment_tiles
from training.nuclei import HELD_OUT_PATIENTS

SHARED = Path(__file__).resolve().parents[2] / "shared"
FIELD_MPP = 0.25


@contextmanager
def cold_workspace(paths: list[Path]) -> Iterator[tuple[Workspace, dict[Path, work_pb2.SlideRef]]]:
    """A workspace with nothing cached, and the given fields registered in it."""
    with TemporaryDirectory() as folder:
        store = FolderStore(Path(folder))
        refs = {p: work_pb2.SlideRef(sha256=link_files(store, [p]), mpp=FIELD_MPP) for p in paths}
        workspace = Workspace(store)
        yield workspace, refs
        workspace.close_slides()


def images(shared: Path, name: str) -> list[Path]:
    return sorted((shared / "data/nuclei" / name / "images").iterdir())


def fit(workspace: Workspace, name: str, training: list[work_pb2.SlideRef]) -> str:
    """The key of a segmenter's part. Each training image, 128 µm across, is one region."""
    region = work_pb2.Region(outline=shapely.box(0, 0, 128, 128).wkb)
    samples = [work_pb2.SlideRegions(slide=ref, regions=[region]) for ref in training]
    return fit_segmenter(nuclei_pb2.FitSegmenterRequest(name=name, samples=samples), workspace).part


def segment(
    workspace: Workspace, ref: work_pb2.SlideRef, part: str
) -> nuclei_pb2.SegmentTilesResponse:
    with workspace.slide(ref) as slide:
        tiles = map(messages.from_window, slide.frame.whole(MPP).tiles(1024))
    request = nuclei_pb2.SegmentTilesRequest(slide=ref, tiles=tiles, part=part)
    return segment_tiles(request, workspace)


def label_image(workspace: Workspace, ref: work_pb2.SlideRef, part: str) -> IntArray:
    tiles = segment(workspace, ref, part).tiles
    write_labels(nuclei_pb2.WriteLabelsRequest(slide=ref, tiles=tiles, output="out/l"), workspace)
    return tifffile.imread(io.BytesIO(workspace.store.get("out/l")))


def scores(shared: Path, name: str) -> dict[str, np.ndarray]:
    """Mean Dice, AJI and PQ of one segmenter, for each set of fields."""
    score = runpy.run_path(str(shared / "tools/score_nuclei.py"))["score"]
    tnbc, monuseg = images(shared, "tnbc"), images(shared, "monuseg")
    held_out = [image for image in tnbc if image.name.startswith(HELD_OUT_PATIENTS)]
    with cold_workspace(tnbc + monuseg) as (workspace, refs):
        part = fit(workspace, name, [refs[image] for image in tnbc if image not in held_out])
        rows = {
            image: score(
                np.asarray(Image.open(image.parents[1] / "labels" / f"{image.stem}.png")),
                label_image(workspace, refs[image], part),
            )
            for image in tnbc + monuseg
        }
    sets = {"TNBC, held-out patients": held_out, "TNBC, all": tnbc, "MoNuSeg": monuseg}
    return {title: np.mean([rows[image] for image in group], 0) for title, group in sets.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, default=SHARED)
    parser.add_argument("--segmenter", nargs="+", default=list(VERSIONS))
    options = parser.parse_args()
    results = {name: scores(options.shared, name) for name in options.segmenter}
    print("| Dice / AJI / PQ |", " | ".join(results[options.segmenter[0]]), "|")
    print("| --- | --- | --- | --- |")
    for name, sets in results.items():
        cells = (" / ".join(f"{value:.3f}" for value in row) for row in sets.values())
        print(f"| `{name}` |", " | ".join(cells), "|")
    print('\n"TNBC, all" includes the patients that each segmenter was fitted or tuned on.')


if __name__ == "__main__":
    main()
