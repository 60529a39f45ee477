"""A focus of 80 µm is never decided as a milder class, whatever it lies in."""

import numpy as np
import pytest
import shapely

from secondread import synthetic
from secondread.synthetic import Focus, Tissue
from secondread.synthetic.spoiling import disc
from secondread.synthetic.tissue import GLASS
from secondread.v1 import result_pb2 as pb
from tests.end_to_end.tissue_files import save

BENIGN, ATYPICAL, MALIGNANT = Tissue.BENIGN, Tissue.ATYPICAL, Tissue.MALIGNANT
CORE_PX, PITCH_PX = 600, 800


@pytest.fixture(scope="module")
def three_classes(session, home):
    cohort = synthetic.write_cohort(
        home / "three", patients=60, width_px=384, atypical=True, seed=3
    )
    return session.train(cohort, positive=["benign", "atypical", "malignant"])


@pytest.fixture(
    params=[
        ("model", BENIGN, MALIGNANT),
        ("three_classes", BENIGN, ATYPICAL),
        ("three_classes", ATYPICAL, MALIGNANT),
    ],
    ids=["two classes", "atypia in benign", "cancer in atypia"],
)
def case(request):
    name, host, focus = request.param
    return request.getfixturevalue(name), host, focus


def tissue(host, focus, seed, side_px):
    """With the focus near the middle, at a seeded place on the grid of squares."""
    x_um, y_um = side_px / 4 + np.random.default_rng(seed).uniform(-32, 32, 2)
    foci = [Focus(x_um, y_um, 80, focus)] if focus else []
    size = {"width_px": side_px, "height_px": side_px}
    return synthetic.field(host, seed, patient=7200 + seed, foci=foci, **size).rgb


def decided_milder(verdict, focus):
    order = ["benign", "atypical", "malignant"]
    return (
        verdict.status == pb.DECIDED and verdict.label in order[: order.index(focus.name.lower())]
    )


def test_in_a_field(session, case):
    model, host, focus = case
    fields = [tissue(host, planted, seed, 768) for planted in (focus, None) for seed in range(3)]
    results = [one.result for one in session.analyze(fields, model=model, mpp=0.5)]

    assert not any(decided_milder(result, focus) for result in results[:3])
    assert any(decided_milder(result, focus) for result in results[3:])


def test_in_a_drawn_region(session, case):
    model, host, focus = case
    rgb, drawn = tissue(host, focus, 4, 1024), [shapely.box(60, 60, 960, 960)]
    (outcome,) = session.analyze(rgb, model=model, mpp=0.5, regions=drawn)

    assert outcome.result.regions[0].rank == 1
    assert not decided_milder(outcome.result, focus)


def test_in_a_core(session, case, tmp_path):
    model, host, focus = case
    array = np.full((2 * PITCH_PX, 2 * PITCH_PX, 3), GLASS, np.uint8)
    for number, (row, column) in enumerate(np.ndindex(2, 2)):
        core = tissue(host, None if number else focus, 5 + number, CORE_PX)
        core[~disc(core, CORE_PX / 4, CORE_PX / 4, CORE_PX / 2)] = GLASS
        y, x = 100 + row * PITCH_PX, 100 + column * PITCH_PX
        array[y : y + CORE_PX, x : x + CORE_PX] = core
    (outcome,) = session.analyze(save(tmp_path / "array.tiff", array), model=model, array=True)
    planted, *others = outcome.result.cores

    assert planted.label and not decided_milder(planted, focus)
    assert any(decided_milder(core, focus) for core in others)


def test_in_a_slide(session, case, tmp_path):
    model, host, focus = case
    size = {"width_px": 2100, "height_px": 2100, "extent": 0.8, "patient": 7210}
    planted = Focus(512, 576, 80, focus)  # Where four squares and two tiles meet.
    synthetic.write_slide(tmp_path / "slide.tiff", malignant=host, foci=[planted], **size)
    (outcome,) = session.analyze(tmp_path / "slide.tiff", model=model)
    shell = outcome.result.regions[0].polygons[0].shell

    assert not decided_milder(outcome.result, focus)
    if host == BENIGN:  # The score is that of anything worse than the mildest class.
        top = shapely.Polygon(zip(shell.x, shell.y, strict=True))
        assert top.distance(shapely.Point(1024, 1152)) < 80
