"""A laboratory's settings for cases, and what its codes mean under them."""

import math
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

from secondread.errors import SecondreadError
from secondread.store import Store
from secondread.store.records import load, update
from secondread.v1.cases_pb2 import CaseSettings, OrderedSlide

_KEY = "settings/cases"
_LONGEST_WAIT_S = 365 * 86_400
_DEFAULTS = CaseSettings(
    wait_s=86_400,
    # SNOMED CT's codes for eosin, the H&E method and the breasts, and SNOMED's older topography.
    # Haematoxylin's own code is left out: it is the counterstain of immunohistochemistry too.
    stain_codes=[
        *("HE", "HE *", "HE-*", "HE_*", "HES", "HNE", "H-E", "H/E", "H and E*"),
        *("*H&E*", "*H & E*", "*H+E*", "*matox*eosin*", "36879007", "104210008"),
    ],
    site_codes=["*breast*", "*mamma*", "76752008", "73056007", "80248007", "T-04*", "T04*"],
)


def current(store: Store) -> CaseSettings:
    return load(store, _KEY, CaseSettings) or _DEFAULTS


def change(store: Store, given: CaseSettings, fields: Sequence[str]) -> CaseSettings:
    """Set the named fields to their values in `given`."""
    if unknown := sorted(set(fields) - set(CaseSettings.DESCRIPTOR.fields_by_name)):
        raise SecondreadError(f"There is no setting called {unknown[0]}.")

    def edit(settings: CaseSettings) -> bool:
        if not settings.wait_s:
            settings.CopyFrom(_DEFAULTS)
        for field in fields:
            settings.ClearField(field)  # type: ignore[arg-type]
        settings.MergeFrom(CaseSettings(**{field: getattr(given, field) for field in fields}))
        if not (math.isfinite(settings.wait_s) and 0 < settings.wait_s <= _LONGEST_WAIT_S):
            raise SecondreadError("The wait must be over 0 seconds, and at most a year.")
        if not settings.stain_codes or not settings.site_codes:
            raise SecondreadError("Give at least one code for the stain and the site; * is any.")
        return True

    return update(store, _KEY, CaseSettings, edit)


def is_eligible(slide: OrderedSlide, settings: CaseSettings) -> bool:
    """Whether it is H&E breast. A slide with no code is, since it cannot be ruled out."""

    def allowed(codes: Iterable[str], patterns: Sequence[str]) -> bool:
        stated = [code for code in codes if code.strip()]
        return not stated or any(_fits(code, pattern) for code in stated for pattern in patterns)

    return allowed(slide.stain, settings.stain_codes) and allowed(slide.site, settings.site_codes)


def diagnosis(
    codes: Iterable[str], classes: Sequence[str], settings: CaseSettings
) -> tuple[str, list[str]]:
    """The worst class that the codes stand for, and the codes that stand for none.

    An unknown code may be the worse one, so beside it only the worst class can be told.
    """
    severity = {name.casefold(): index for index, name in enumerate(classes)}
    found, unknown = [], []
    for code in codes:
        rows = (row.classes for row in settings.diagnosis_codes if _fits(code, row.code))
        names = [name.strip().casefold() for name in next(rows, [code])]
        if known := [severity[name] for name in names if name in severity]:
            found.append(known[0])
        elif names:
            unknown.append(code)
    certain = found and (not unknown or max(found) == len(classes) - 1)
    return classes[max(found)] if certain else "", unknown


def _fits(code: str, pattern: str) -> bool:
    only_stars = pattern.replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(code.strip().casefold(), only_stars.strip().casefold())
