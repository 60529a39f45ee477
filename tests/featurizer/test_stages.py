import io

import numpy as np
import pyarrow.csv
import pyarrow.parquet
import pytest
import shapely
from PIL import Image

from secondread import messages
from secondread.features import FEATURES
from secondread.serving.measurements import put_measurements
from secondread.v1.featurizer_pb2 import (
    ExportNucleiRequest,
    SummariseRegionsRequest,
)
from secondread.v1.result_pb2 import ReasonCode
from secondread.v1.work_pb2 import Region, TileTable
from secondread_featurizer.stages.export import export_nuclei
from secondread_featurizer.stages.summarise import summarise_regions


def region(number, *bounds_um, **areas_um2):
    outline = shapely.box(*bounds_um)
    areas_um2 = {"tissue_um2": outline.area, **areas_um2}
    return Region(id=number, outline=outline.wkb, area_um2=outline.area, **areas_um2)


@pytest.fixture
def measured(malignant, tmp_path, register, workspace):
    Image.fromarray(malignant.rgb).save(tmp_path / "field.png", compress_level=0)
    tiles = []
    for (tile, nuclei), found in zip(malignant.tiles(384), malignant.measure(384), strict=True):
        key, sound = workspace.key("measured", len(tiles)), np.ones(len(nuclei), bool)
        put_measurements(key, found, sound, workspace)
        tiles.append(TileTable(tile=messages.from_window(tile), table=key, nuclei=len(nuclei)))
    return {"slide": register(tmp_path / "field.png", 0.5), "tiles": tiles}


def test_stored_features_equal_the_direct_ones(measured, malignant, workspace):
    request = SummariseRegionsRequest(**measured, regions=[region(1, 0, 0, 350, 305)])
    (row,) = workspace.table(summarise_regions(request, workspace).table).to_pylist()
    extra = {"nuclei": malignant.labels.max(), "area_um2": 350 * 305, "scorable": True}
    assert row == pytest.approx(malignant.summary().features | extra)


def test_each_unscored_region_has_its_reason(measured, workspace):
    regions = {
        "REASON_CODE_UNSPECIFIED": region(1, 0, 0, 190, 190),
        "TOO_FEW_NUCLEI": region(2, 10, 10, 40, 40),
        "NO_TISSUE": Region(id=3, outline=shapely.Polygon().wkb),
        "ARTEFACT": region(4, 0, 0, 190, 190, tissue_um2=16_000, artefact_um2=20_000),
        "UNREADABLE": region(5, 100, 100, 340, 300),
    }
    request = SummariseRegionsRequest(**measured, regions=regions.values())
    del request.tiles[-1]
    response = summarise_regions(request, workspace)
    assert [ReasonCode.Name(state.unscored) for state in response.regions] == list(regions)
    table = workspace.table(response.table)
    assert table["scorable"].to_pylist() == [True, False, False, False, False]
    assert np.isnan([table[feature.name][1].as_py() for feature in FEATURES]).all()


def test_a_region_reads_only_the_tiles_that_it_touches(measured, workspace):
    for tile in measured["tiles"][1:]:
        workspace.store.delete(tile.table)
    request = SummariseRegionsRequest(**measured, regions=[region(1, 0, 0, 180, 180)])
    assert not summarise_regions(request, workspace).regions[0].unscored


def test_a_moved_region_misses_the_cache(measured, workspace):
    requests = [
        SummariseRegionsRequest(**measured, regions=[region(1, x, 0, 99, 99)]) for x in (0, 1)
    ]
    assert len({summarise_regions(request, workspace).table for request in requests}) == 2


@pytest.mark.parametrize("csv", [False, True])
def test_export_numbers_nuclei_and_names_the_smallest_region(measured, malignant, workspace, csv):
    regions = [region(7, 50, 50, 100, 100), region(9, 0, 0, 250, 305)]
    export_nuclei(
        ExportNucleiRequest(**measured, regions=regions, csv=csv, output="out"), workspace
    )
    read = pyarrow.csv.read_csv if csv else pyarrow.parquet.read_table
    table = read(io.BytesIO(workspace.store.get("out")))
    assert table["id"].to_pylist() == list(range(1, malignant.labels.max() + 1))
    x, y = table["x"].to_numpy(), table["y"].to_numpy()
    nested = (x >= 100) & (x < 200) & (y >= 100) & (y < 200)
    np.testing.assert_array_equal(table["region"], np.where(nested, 7, np.where(x < 500, 9, 0)))
    assert table["area_um2"].to_numpy().sum() == np.count_nonzero(malignant.labels) / 4


def test_export_of_no_nuclei_still_has_its_header(measured, workspace):
    request = ExportNucleiRequest(
        slide=measured["slide"], tiles=[TileTable()], csv=True, output="out"
    )
    export_nuclei(request, workspace)
    assert workspace.store.get("out").startswith(b"id,x,y,region,area_um2,perimeter_um,")
