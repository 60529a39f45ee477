"""Every column of the region table, with its unit and the words that describe it.

The featurizer fills these columns, the classifier learns from them and the report explains them.
docs/methods/features.md defines each one.
"""

from dataclasses import dataclass
from typing import Literal

Group = Literal["paper", "morphology", "appearance"]


@dataclass(frozen=True)
class Feature:
    """One number about a region. It is finite in every region that was scored.

    `higher` and `lower` complete "nuclei are ... than in 95% of benign regions". `unit` is empty
    for a ratio or a share. The groups:

    - `paper`: the twelve of Dundar et al. (2011). The grey levels depend on the stain.
    - `morphology`: what a pathologist looks for, independent of the stain's strength.
    - `appearance`: hue and sharpness, only for recognising input unlike the training data.
    """

    name: str
    unit: str
    group: Group
    title: str
    higher: str
    lower: str


def _paper(name: str, unit: str, what: str, higher: str, lower: str) -> list[Feature]:
    varied, uniform = f"more varied in {what}", f"more uniform in {what}"
    return [
        Feature(f"{name}_mean", unit, "paper", f"Mean {what}", higher, lower),
        Feature(f"{name}_sd", unit, "paper", f"Spread of {what}", varied, uniform),
        Feature(f"{name}_median", unit, "paper", f"Median {what}", higher, lower),
        Feature(f"{name}_mode", unit, "paper", f"Commonest {what}", higher, lower),
    ]


def from_table(group: Group, table: str, prefix: str = "") -> tuple[Feature, ...]:
    """From lines of "name | unit | title | higher | lower". `prefix` goes before each name."""
    rows = ([cell.strip() for cell in line.split("|")] for line in table.strip().splitlines())
    return tuple(Feature(prefix + name, unit, group, *words) for name, unit, *words in rows)


def _shares(table: str) -> list[Feature]:
    rows = ([cell.strip() for cell in line.split("|")] for line in table.strip().splitlines())
    return [
        Feature(name, "", "morphology", title, f"more often {what}", f"less often {what}")
        for name, title, what in rows
    ]


# name | unit | title | higher | lower
_MORPHOLOGY = """
area_um2_median | µm² | Nuclear size | larger | smaller
area_um2_p90 | µm² | Size of the largest nuclei | larger at their largest | smaller at their largest
width_um_median | µm | Nuclear width | plumper | thinner
size_variation | | Pleomorphism | more varied in size | more uniform in size
size_excess | | Largest against typical nuclei | more often outsized | less often outsized
neighbour_size_contrast | | Anisonucleosis | less alike in size | more alike in size
elongation | | Elongation | more elongated | rounder
elongation_variation | | Variety of shape | more varied in shape | more uniform in shape
irregularity | | Irregular outline | more irregular in outline | smoother in outline
chromatin_unevenness | | Uneven chromatin | more uneven in chromatin | more even in chromatin
chromatin_clumping | | Clumped chromatin | coarser in chromatin | finer in chromatin
chromatin_margination | | Chromatin margination | paler in the centre | darker in the centre
chromatin_clearing | | Chromatin clearing | more cleared | less cleared
pallor | | Pallor against the darkest nuclei | more open in chromatin | more hyperchromatic
darkness_variation | | Variety of darkness | more varied in darkness | more uniform in darkness
large_nucleus_pallor | | Pallor of large nuclei | paler when large | darker when large
nucleolus_prominence | | Nucleoli | more prominent in nucleoli | less prominent in nucleoli
spacing_um | µm | Distance to the nearest nucleus | further apart | closer together
spacing_variation | | Uneven spacing | less evenly spaced | more evenly spaced
crowding_per_mm2 | per mm² | Crowding | more crowded | less crowded
nuclear_coverage | | Area taken by nuclei | more densely packed | more loosely packed
streaming | | Streaming | more aligned with their neighbours | less aligned with their neighbours
palisading | | Polarity | more often side by side | more often end to end
clustering | | Grouping | more tightly grouped | more diffusely spread
neighbour_darkness_contrast | | Mixed cell types | more mixed in type | more monotonous
lumens_per_1000_nuclei | | Gland formation | set around more lumens | set around fewer lumens
lumen_roundness | | Lumen shape | set around rounder lumens | set around more slit-like lumens
lumen_diameter_um | µm | Lumen size | set around wider lumens | set around narrower lumens
"""

# name | title | what that share of the nuclei is
_SHARES = """
large_share | Enlarged nuclei | enlarged
small_dark_share | Small, dark, round nuclei | small and dark
spindle_share | Spindle nuclei | spindle-shaped
vesicular_share | Vesicular nuclei | vesicular
nucleolus_share | Nuclei with a visible nucleolus | marked by a nucleolus
touching_share | Touching nuclei | touching
row_share | Nuclei in rows and rings | in rows or rings
sheet_share | Nuclei in solid sheets | in solid sheets
isolated_share | Single cells | isolated
lumen_lining_share | Nuclei that line a lumen | beside a lumen
"""

_APPEARANCE = """
nuclear_contrast | OD | Contrast of nuclei | more strongly stained | more weakly stained
nuclear_blueness | | Nuclear hue, blue to brown | bluer | browner
nuclear_pinkness | | Nuclear hue, purple to green | more purple | greener
surround_blueness | | Surrounding hue, blue to brown | on a bluer ground | on a browner ground
surround_pinkness | | Surrounding hue, pink to green | on a pinker ground | on a greyer ground
hue_variation | | Variety of nuclear hue | more varied in hue | more uniform in hue
sharpness | | Sharpness | sharper | more blurred
"""

FEATURES: tuple[Feature, ...] = (
    *_paper("perimeter_um", "µm", "perimeter", "larger", "smaller"),
    *_paper("axis_ratio", "", "axis ratio", "more elongated", "rounder"),
    *_paper("grey", "grey level", "grey level", "paler", "darker"),
    *from_table("morphology", _MORPHOLOGY),
    *_shares(_SHARES),
    *from_table("appearance", _APPEARANCE),
)


def names(*groups: Group) -> list[str]:
    """The columns of the given groups, in the table's order."""
    return [feature.name for feature in FEATURES if feature.group in groups]
