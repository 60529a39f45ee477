"""Which resolutions are believed. One is never guessed."""

from secondread.errors import SecondreadError
from secondread.limits import MAX_MPP, MIN_MPP

MICROMETRES_PER_INCH = 25_400
_REMEDY = "Give the scanner's value with --mpp, or in the cohort's mpp column."
_RANGE = f"outside the {MIN_MPP:g} to {MAX_MPP:g} that microscopes give"


def check_given_mpp(mpp: float) -> float:
    """A resolution that the user typed, if it is plausible."""
    if not MIN_MPP <= mpp <= MAX_MPP:
        raise SecondreadError(
            f"{mpp:g} µm per pixel is {_RANGE}. --mpp and the cohort's mpp column take "
            "micrometres per pixel: about 0.25 at 40x, and 0.5 at 20x."
        )
    return mpp


def check_stated_mpp(mpp: tuple[float, float] | None) -> tuple[float, float]:
    """The micrometres per pixel in x and y that a file states, if they are plausible."""
    if mpp is None:
        raise SecondreadError(f"The image does not state its resolution. {_REMEDY}")
    for value in mpp:
        if not MIN_MPP <= value <= MAX_MPP:
            dpi = round(MICROMETRES_PER_INCH / value) if value > 1 else 0
            cause = _RANGE
            if dpi in (72, 96, 120, 144, 150, 300, 600):
                cause = f"a {'screen' if dpi < 150 else 'printer'} setting ({dpi} dpi)"
            raise SecondreadError(
                f"The image states {value:.5g} µm per pixel, which is {cause}. {_REMEDY}"
            )
    if max(mpp) > 4 * min(mpp):
        raise SecondreadError(
            f"The image states pixels of {mpp[0]:.5g} by {mpp[1]:.5g} µm, "
            f"which no scanner has. {_REMEDY}"
        )
    return mpp


def plausible(mpp: tuple[float, float]) -> bool:
    """Whether `check_stated_mpp` accepts it."""
    try:
        check_stated_mpp(mpp)
    except SecondreadError:
        return False
    return True


def mpp_from_density(across: float, down: float, unit_um: float) -> tuple[float, float] | None:
    """From pixels per unit, as TIFF, PNG and JPEG state it. Zero means not stated."""
    return (unit_um / across, unit_um / down) if across > 0 and down > 0 else None
