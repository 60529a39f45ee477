import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from secondread.errors import SecondreadError
from secondread.geometry import Frame
from secondread.slides import open_path
from tests.core.slide_files import difference, picture, read_whole, write_tiff

PIXELS = picture()
GREY = PIXELS[..., 1]


@pytest.fixture
def path(tmp_path):
    """A name that says the wrong thing about every file written to it."""
    return tmp_path / "slide.svs"


def frame_of(path, mpp=None):
    with open_path(path, mpp) as slide:
        return slide.frame


@pytest.mark.parametrize(
    ("options", "mpp"),
    [
        ({"resolution": (40_000, 40_000)}, (0.25, 0.25)),
        ({"resolution": (50_800, 50_800), "resolutionunit": "inch"}, (0.5, 0.5)),
        ({"resolution": (40_000, 20_000)}, (0.25, 0.5)),
        (
            {"description": "Aperio Image Library|AppMag = 40|MPP = 0,2520", "metadata": None},
            (0.252,) * 2,
        ),
        ({"ome": True, "metadata": {"PhysicalSizeX": 0.3, "PhysicalSizeY": 0.4}}, (0.3, 0.4)),
        (
            {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}},
            (0.25, 0.25),
        ),
        (
            {"imagej": True, "resolution": (4, 4), "resolutionunit": 1, "metadata": {"unit": "um"}},
            (0.25, 0.25),
        ),
    ],
)
def test_resolution_is_read_in_each_convention(path, options, mpp):
    frame = frame_of(write_tiff(path, PIXELS, **options))
    assert (frame.mpp_x, frame.mpp_y) == pytest.approx(mpp)


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff"])
@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "does not state"), ({"dpi": (72, 72)}, "72 dpi"), ({"dpi": (96, 96)}, "96 dpi")],
)
def test_a_missing_or_screen_resolution_is_refused_until_overridden(path, kind, options, cause):
    Image.fromarray(PIXELS).save(path, kind, **options)
    with pytest.raises(SecondreadError, match=f"{cause}.*--mpp"):
        frame_of(path)
    assert frame_of(path, 0.25) == Frame(300, 200, 0.25, 0.25)


@pytest.mark.parametrize("mpp", [0, -1, 0.001, 20, 40, float("nan"), float("inf")])
def test_an_implausible_override_is_refused(path, mpp):
    with pytest.raises(SecondreadError, match="--mpp"):
        frame_of(write_tiff(path, PIXELS), mpp)


def test_oblong_pixels_are_resampled_to_square_ones(path):
    write_tiff(path, np.repeat(PIXELS, 2, axis=1), resolution=(40_000, 20_000))
    with open_path(path) as slide:
        assert np.array_equal(slide.read(slide.frame.whole(0.5)), PIXELS)


@pytest.mark.parametrize(
    ("pixels", "options", "tolerance"),
    [
        (PIXELS, {"compression": "lzw", "predictor": True, "rowsperstrip": 7}, 0),
        (PIXELS, {"compression": "jpeg", "rowsperstrip": 16}, 12),
        (PIXELS, {"compression": "jpeg", "compressionargs": {"outcolorspace": "rgb"}}, 6),
        (PIXELS, {"compression": "jpeg2000", "tile": (64, 64), "bigtiff": True}, 0),
        (PIXELS.transpose(2, 0, 1), {"planarconfig": "separate"}, 0),
        (PIXELS.transpose(2, 0, 1), {"planarconfig": "separate", "tile": (64, 64)}, 0),
        (
            PIXELS.transpose(2, 0, 1),
            {"photometric": "minisblack", "ome": True, "metadata": {"axes": "CYX"}},
            0,
        ),
        (
            np.stack([PIXELS // 2, PIXELS, PIXELS // 3]),
            {"ome": True, "metadata": {"axes": "ZYXS"}},
            0,
        ),
        (PIXELS * np.uint16(257), {"byteorder": ">"}, 0),
        (PIXELS * np.uint16(16), {"tile": (64, 64)}, 1),
        (PIXELS.astype(np.uint16), {}, 0),
        (PIXELS / np.float32(255), {}, 0),
        (np.dstack([PIXELS, 0 * GREY]), {"extrasamples": ["unspecified"]}, 0),
        (np.dstack([~PIXELS, 0 * GREY]), {"photometric": "separated"}, 0),
        (
            np.asarray(Image.fromarray(PIXELS).convert("YCbCr")),
            {"photometric": "ycbcr", "subsampling": (1, 1)},
            3,
        ),
    ],
)
def test_each_kind_of_tiff_gives_the_same_picture(path, pixels, options, tolerance):
    assert difference(read_whole(write_tiff(path, pixels, **options)), PIXELS) <= tolerance


@pytest.mark.parametrize("scale", [16, 257])
def test_a_16_bit_png_is_scaled_by_the_bits_it_uses(path, scale):
    path.write_bytes(imagecodecs.png_encode(PIXELS * np.uint16(scale)))
    assert difference(read_whole(path), PIXELS) <= 1


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("P", "png"), ("P", "tiff"), ("CMYK", "jpeg"), ("CMYK", "tiff"), ("L", "jpeg"), ("LA", "png")],
)
def test_palette_cmyk_and_grey_look_as_a_viewer_shows_them(path, mode, kind):
    Image.fromarray(PIXELS).convert(mode).save(path, kind)
    with Image.open(path) as image:
        assert np.array_equal(read_whole(path), image.convert("RGB"))


@pytest.mark.parametrize("kind", ["png", "jpeg", "tiff"])
def test_an_icc_profile_is_converted_to_srgb(path, kind):
    linear = np.rint(255 * (((PIXELS / 255) + 0.055) / 1.055) ** 2.4).astype(np.uint8)
    primaries = [0.64, 0.33, 1, 0.3, 0.6, 1, 0.15, 0.06, 1]
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=[0.3127, 0.329, 1], primaries=primaries, gamma=1
    )
    options = {"quality": 100, "subsampling": 0} if kind == "jpeg" else {}
    Image.fromarray(linear).save(path, kind, icc_profile=profile, **options)
    assert difference(read_whole(path), PIXELS) <= 8 < difference(linear, PIXELS)


def test_an_unusable_icc_profile_is_ignored(path):
    Image.fromarray(PIXELS).save(path, "png", icc_profile=b"not a profile")
    assert np.array_equal(read_whole(path), PIXELS)


@pytest.mark.parametrize("kind", ["png", "jpeg"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(path, kind, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(PIXELS).save(path, kind, exif=exif)
    with Image.open(path) as image:
        assert np.array_equal(read_whole(path), ImageOps.exif_transpose(image))


@pytest.mark.parametrize("kind", ["png", "tiff"])
def test_transparent_areas_are_white(path, kind):
    pixels = np.dstack([PIXELS, np.full_like(GREY, 255)])
    pixels[:20, :30] = 0
    pixels[50, 50] = 55, 155, 255, 128
    Image.fromarray(pixels).save(path, kind)
    result = read_whole(path)
    assert (result[:20, :30] == 255).all()
    assert result[50, 50].tolist() == [155, 205, 255]
    assert np.array_equal(result[60:], PIXELS[60:])


@pytest.mark.parametrize("options", [{}, {"tile": (128, 128), "compression": "jpeg"}])
def test_black_unscanned_areas_are_white_but_a_black_nucleus_and_ink_are_kept(path, options):
    pixels = PIXELS.copy()
    pixels[:131, 123:] = 0
    pixels[30:50, 30:50] = 0
    pixels[160:, :] = 25, 30, 40
    result = read_whole(write_tiff(path, pixels, **options))
    assert result[:131, 123:].min() > 200
    assert result[35:45, 35:45].max() < 20
    assert result[170:].max() < 60


def refusal(path):
    with open_path(path) as slide:
        try:
            return slide.require_brightfield() or ""
        except SecondreadError as error:
            return error.message


def test_fluorescence_is_refused_by_its_look(path):
    spots = GREY > 150
    for ground, colour in [(0, (0, 0, 220)), (15, (30, 200, 40)), (0, (170, 170, 170))]:
        pixels = np.where(spots[..., None], colour, ground).astype(np.uint8)
        assert "fluorescence" in refusal(write_tiff(path, pixels))


def test_fluorescence_is_refused_by_its_channels(path):
    tifffile.imwrite(path, np.stack([GREY] * 5), ome=True, metadata={"axes": "CYX"})
    assert "fluorescence" in refusal(path)


@pytest.mark.parametrize("mode", ["L", "RGB"])
def test_grey_is_refused_however_it_is_stored(path, mode):
    Image.fromarray(GREY).convert(mode).save(path, "jpeg")
    assert "grey" in refusal(path)


def test_glass_dark_stain_and_a_mostly_unscanned_slide_are_brightfield(path):
    patch = np.zeros_like(PIXELS)
    patch[:50, :50] = PIXELS[:50, :50]
    dark = (PIXELS * [0.6, 0.3, 0.7]).astype(np.uint8)
    for pixels in np.full_like(PIXELS, 240), np.zeros_like(PIXELS), patch, dark:
        assert refusal(write_tiff(path, pixels)) == ""
