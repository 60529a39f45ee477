import gzip
import io
import json
import math
import zipfile
from contextlib import suppress

import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

from secondread.client.annotations import read_regions
from secondread.errors import SecondreadError


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def feature(*rings, **properties):
    geometry = {"type": "Polygon", "coordinates": rings}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def region(points, kind="0", negative=0, vertex="Vertex"):
    vertices = "".join(f'<{vertex} X="{x}" Y="{y}"/>' for x, y in points)
    return (
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'
    )


def layers(*regions):
    body = "".join(f"<Annotation><Regions>{layer}</Regions></Annotation>" for layer in regions)
    return f'<Annotations MicronsPerPixel="0,25">{body}</Annotations>'


def asap(*shapes):
    body = ""
    for kind, group, points in shapes:
        vertices = [f'<Coordinate Order="{i}" X="{x}" Y="{y}"/>' for i, (x, y) in enumerate(points)]
        body += f'<Annotation Type="{kind}" PartOfGroup="{group}"><Coordinates>'
        body += "".join(vertices[::2] + vertices[1::2]) + "</Coordinates></Annotation>"
    return f"<ASAP_Annotations><Annotations>{body}</Annotations></ASAP_Annotations>"


def shapes(annotations):
    def points(ring):
        return list(zip(ring.x, ring.y, strict=True))

    return [
        shapely.MultiPolygon(
            [(points(p.shell), list(map(points, p.holes))) for p in drawn.polygons]
        )
        for drawn in annotations.regions
    ]


def areas(annotations):
    assert all(shape.is_valid for shape in shapes(annotations))
    return [shape.area for shape in shapes(annotations)]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("annotations") / "regions"

    def read(content, encoding="utf-8"):
        text = content if isinstance(content, str) else json.dumps(content)
        path.write_text(text, encoding=encoding)
        return read_regions(path)

    return read


def test_each_geojson_wrapper_gives_the_same_region(read):
    holed = feature(square(0, 0, 10), square(2, 2, 3))
    collection = {"type": "GeometryCollection", "geometries": [holed["geometry"]]}
    root = {"type": "Feature", "geometry": None, "properties": {"objectType": "root"}}
    root["properties"]["childObjects"] = [holed]
    for document in (
        holed,
        [holed],
        {"type": "FeatureCollection", "features": [holed]},
        collection,
        root,
    ):
        assert areas(read(document)) == [91]


def test_shapes_with_no_area_and_detections_are_left_out_and_counted(read):
    annotations = read(
        [
            feature(square(0, 0, 10), classification={"name": "Tumor"}),
            feature(square(0, 0, 10)[::-1]),
            feature(square(1, 1, 2), objectType="cell"),
            feature([[0, 0], [5, 5], [9, 9], [0, 0]]),
            feature([[1, 1]]),
            {"type": "Point", "coordinates": [1, 1]},
            {"type": "LineString", "coordinates": square(0, 0, 9)},
        ]
    )
    assert [drawn.name for drawn in annotations.regions] == ["Tumor"]
    assert annotations.left_out == {
        "duplicate": 1,
        "detection": 1,
        "zero area": 2,
        "dot": 1,
        "line": 1,
    }


def test_nested_overlapping_and_overhanging_regions_stay_as_drawn(read):
    drawn = [square(-5, -5, 20), square(2, 2, 3), square(10, 10, 10)]
    assert areas(read([feature(ring) for ring in drawn])) == [400, 9, 100]


def test_a_self_crossing_outline_keeps_all_that_it_encloses(read):
    bow_tie = [[0, 0], [10, 10], [10, 0], [0, 10]]
    twice_round = square(0, 0, 10) + square(2, 2, 6)
    annotations = read([feature(bow_tie), feature(twice_round)])
    assert areas(annotations)[0] == 50
    assert shapes(annotations)[1].covers(shapely.box(3, 3, 7, 7))


def test_qupath_ignore_class_is_cut_out_but_negative_is_a_region(read):
    classes = {"Ignore*": square(5, 0, 10), "Negative": square(30, 0, 4), "Tumor": square(0, 0, 10)}
    drawn = [feature(ring, classification={"name": name}) for name, ring in classes.items()]
    assert areas(read(drawn)) == [16, 50]


def test_edited_cores_keep_their_names_and_lose_the_missing(read):
    annotations = read(
        [
            feature(square(0, 0, 9), objectType="tmaCore", name="A-1", isMissing=False),
            feature(square(20, 0, 9), objectType="tmaCore", name="A-2", isMissing=True),
            feature(square(40, 0, 9), objectType="annotation", name="A-3"),
        ]
    )
    assert [drawn.name for drawn in annotations.regions] == ["A-1", "A-3"]
    assert annotations.left_out == {"missing core": 1}


@pytest.mark.parametrize(
    ("kinds", "vertex"), [("124", "Vertex"), (("Rectangle", "Ellipse", "Ruler"), "V")]
)
def test_imagescope_and_halo_boxes_become_rectangles_and_ellipses(read, kinds, vertex):
    annotations = read(layers("".join(region([(50, 10), (10, 30)], k, 0, vertex) for k in kinds)))
    assert areas(annotations) == pytest.approx([800, math.pi * 200], rel=1e-3)
    assert shapes(annotations)[1].bounds == pytest.approx((10, 10, 50, 30))
    assert (annotations.left_out, annotations.mpp) == ({"ruler": 1}, 0.25)


def test_an_exclusion_is_cut_from_its_own_layer_or_from_all_if_it_is_alone(read):
    hole = region(square(2, 2, 4), negative=1)
    first, second = region(square(0, 0, 10)), region(square(0, 0, 20))
    assert areas(read(layers(first + hole, second))) == [84, 400]
    assert areas(read(layers(first, second, hole))) == [84, 384]


def test_an_island_inside_a_hole_is_kept_but_a_covered_region_is_not(read):
    hole, island = region(square(2, 2, 6), negative=1), region(square(4, 4, 2))
    assert areas(read(layers(region(square(0, 0, 10)) + hole + island))) == [64, 4]
    annotations = read(layers(region(square(20, 0, 10)) + hole + island))
    assert (areas(annotations), annotations.left_out) == ([100], {"excluded": 1})


def test_asap_follows_vertex_order_decimal_commas_and_exclusion_groups(read):
    outline = [(0, 0), ("10,5", 0), ("10,5", 10), (0, 10)]
    drawn = ("Polygon", "tumour", outline), ("Rectangle", "Exclusion", square(1, 1, 2))
    annotations = read(asap(*drawn, ("PointSet", "", outline), ("Measurement", "", outline[:2])))
    assert (areas(annotations), annotations.left_out) == ([101], {"dot": 1, "ruler": 1})


def test_an_asap_spline_is_the_curve_through_its_points(read):
    octagon = [(100 * math.cos(i * math.pi / 4), 100 * math.sin(i * math.pi / 4)) for i in range(8)]
    assert areas(read(asap(("Spline", "", octagon)))) == pytest.approx([math.pi * 1e4], rel=0.02)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_names_survive_each_encoding(read, encoding):
    text = layers(region(square(0, 0, 5))).replace("<Annotation>", '<Annotation Name="Lésion €">')
    assert read(text, encoding).regions[0].name == "Lésion €"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("x,y", "not QuPath GeoJSON"),
        ("<svg/>", "not from ImageScope"),
        ('{"x": 1}', "not GeoJSON"),
        (json.dumps(feature(square(0, 0, 5)))[:-9], "cut short"),
        (layers(region(square(0, 0, 5)))[:-9], "cut short"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><Annotations>&b;</Annotations>', "entities"),
        (feature([[0, 0], [math.nan, 1], [4, 4]]), "vertex"),
        (layers(region([(0, 0), ("", 1), (4, 4)])), "vertex"),
        (layers(region(square(0, 0, 5), negative=1)), "no region .* exclusion: 1"),
    ],
)
def test_a_bad_file_is_refused_by_name_and_cause(read, content, cause):
    with pytest.raises(SecondreadError, match=f"regions: .*{cause}"):
        read(content)


RINGS = st.lists(st.tuples(st.integers(0, 12), st.integers(0, 12)), max_size=9)
KEYS = "type features geometry geometries coordinates properties name names classification"
TYPES = "Feature FeatureCollection GeometryCollection Polygon MultiPolygon objectType childObjects"
WORDS = st.sampled_from(KEYS.split() + TYPES.split())
JSON = st.recursive(
    WORDS | RINGS | st.none() | st.floats() | st.integers() | st.text(st.characters(), max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=4),
    max_leaves=8,
)


@settings(max_examples=150)
@given(st.lists(st.tuples(st.lists(RINGS, min_size=1, max_size=3), st.booleans()), max_size=4))
def test_any_scribble_gives_valid_regions_or_a_refusal(read, scribbles):
    drawn = [feature(*rings, classification="Ignore*" * cut) for rings, cut in scribbles]
    with suppress(SecondreadError):
        assert min(areas(read(drawn))) > 0


@settings(max_examples=150)
@given(part=st.sampled_from([None, "geometry", "properties"]), key=WORDS, value=JSON)
def test_any_json_in_any_place_is_read_or_refused(read, part, key, value):
    document = feature(square(0, 0, 5))
    (document[part] if part else document)[key] = value
    with suppress(SecondreadError):
        assert min(areas(read(document))) > 0


@settings(max_examples=150)
@given(
    st.booleans(), st.integers(0, 330), st.integers(0, 9), st.text('<>/"= -.,19eé²&;', max_size=3)
)
def test_damaged_xml_is_read_or_refused(read, is_asap, at, length, patch):
    ring = square(0, 0, 5)
    text = asap(("Spline", "", ring)) if is_asap else layers(region(ring) + region(ring[::2], "2"))
    with suppress(SecondreadError):
        assert min(areas(read(text[:at] + patch + text[at + length :]))) > 0


@pytest.mark.parametrize(
    ("name", "regions", "left_out"),
    [
        ("aperio/TCGA-EJ-5518-01Z-00-DX1.xml", 4, {}),
        ("aperio/NP391-16_PLP_LVC_20x.xml", 1, {"ruler": 10}),
        ("asap/CMU-1_classification.xml", 4, {"dot": 1}),
        ("asap/CMU-1_detection.xml", 23, {"dot": 1}),
        ("asap/asap-dot.xml", 0, "dot: 1"),
        ("qupath/TCGA-EJ-5519-01Z-00-DX1.json", 3, {}),
        ("qupath/holed.geojson", 1, {}),
        ("qupath/qupath05.geojson", 3, {}),
        ("qupath/region_annotation_results.geojson", 0, "detection: 1"),
        ("qupath/qupath-rectangle.json", 1, {}),
        ("qupath/qupath-line.json", 0, "line: 1"),
        ("other/123456_annotation_from_halo.xml", 2, {}),
    ],
)
def test_real_files_hold_what_their_sources_say(shared, name, regions, left_out):
    path = shared / "data/annotations" / name
    if regions:
        annotations = read_regions(path)
        assert (len(areas(annotations)), annotations.left_out) == (regions, left_out)
    else:
        with pytest.raises(SecondreadError, match=left_out):
            read_regions(path)


def test_a_real_region_has_the_area_that_imagescope_gives_less_its_exclusions(shared):
    annotations = read_regions(shared / "data/annotations/aperio/NP391-16_PLP_LVC_20x.xml")
    assert areas(annotations) == pytest.approx([172_764_736 - 109_652 - 79_695 - 48_707], rel=2e-4)


def saved(folder, content):
    (folder / "regions").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_regions(folder / "regions")


def zipped(**files):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_a_group_inside_an_exclusion_group_excludes(tmp_path):
    text = asap(("Polygon", "Tumor", square(0, 0, 10)), ("Polygon", "Necrosis", square(2, 2, 4)))
    for parents, area in [
        ({"Necrosis": "Exclude"}, [84]),
        ({"Necrosis": "Dead", "Dead": "Exclude", "Exclude": "Necrosis"}, [84]),
        ({"Necrosis": "Tumor"}, [100, 16]),
    ]:
        groups = "".join(f'<Group Name="{a}" PartOfGroup="{b}"/>' for a, b in parents.items())
        drawn = saved(tmp_path, text.replace("</Annotations>", f"</Annotations>{groups}"))
        assert areas(drawn) == area and drawn.regions[0].label == "Tumor"


def test_packed_geojson_gives_what_plain_gives(tmp_path):
    text = json.dumps(feature(square(0, 0, 10), classification={"name": "Tumor"})).encode()
    plain = saved(tmp_path, text)
    assert plain.regions[0].label == "Tumor" and plain == read_regions(json.loads(text))
    for content in gzip.compress(text), zipped(a=text), zipped(**{"a": text, "__MACOSX/._a": "x"}):
        assert saved(tmp_path, content) == plain
    for content, cause in [
        (gzip.compress(text)[:-9], "cut short"),
        (zipped(a=text)[:-9], "cut short"),
        (zipped(a=text, b=text), "holds 2 files"),
        (gzip.compress(b" " * (33 << 20), 1), "unpacks to over the limit"),
    ]:
        with pytest.raises(SecondreadError, match=cause):
            saved(tmp_path, content)


@given(st.integers(0, 200), st.binary(min_size=1, max_size=3), st.booleans())
def test_a_damaged_packed_file_is_read_or_refused(tmp_path_factory, at, patch, as_zip):
    text = json.dumps(feature(square(0, 0, 10))).encode()
    content = zipped(a=text) if as_zip else gzip.compress(text, mtime=0)
    damaged = content[:at] + patch + content[at + len(patch) :]
    with suppress(SecondreadError):
        assert areas(saved(tmp_path_factory.getbasetemp(), damaged)) == [100]
