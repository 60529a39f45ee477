"""The columns of the `nuclei` block, with their units and the words that describe them.

Each is a mean over a square's nuclei, weighted by how epithelial they look.
docs/methods/patches.md defines them.
"""

# ruff: noqa: E501

from functools import partial

from secondread.features import from_table

COUNT, WEIGHT = "nuclei", "epithelial"
"""Two more columns: a square's nuclei, and the sum of their weights."""

_table = partial(from_table, prefix="patch_")

# name | unit | title | higher | lower
SIZES = _table(
    "morphology",
    """
area_um2 | µm² | Nuclear size | larger | smaller
width_um | µm | Nuclear width | plumper | thinner
enlarged_share | | Nuclei over 55 µm² | more often enlarged | less often enlarged
""",
)
"""Absolute sizes, which do not carry from one source to another."""

CYTOLOGY = SIZES + _table(
    "morphology",
    """
relative_size | | Size against small dark nuclei | larger against lymphocytes | nearer lymphocytes in size
relative_pallor | | Pallor against small dark nuclei | more open in chromatin | more hyperchromatic
pleomorphism | | Pleomorphism | more varied in size | more uniform in size
outsized_share | | Outsized nuclei | more often outsized | less often outsized
elongation | | Elongation | more elongated | rounder
irregularity | | Irregular outline | more irregular in outline | smoother in outline
unevenness | | Uneven chromatin | more uneven in chromatin | more even in chromatin
clumping | | Clumped chromatin | coarser in chromatin | finer in chromatin
margination | | Chromatin margination | paler in the centre | darker in the centre
clearing | | Chromatin clearing | more cleared | less cleared
nucleolus | | Nucleoli | more prominent in nucleoli | less prominent in nucleoli
""",
)
"""What can be told of nuclei however few and far apart they are."""

ARRANGEMENT = _table(
    "morphology",
    """
anisonucleosis | | Neighbours unlike in size | less alike in size | more alike in size
mixed_darkness | | Mixed cell types | more mixed in type | more monotonous
mixed_shape | | Neighbours unlike in shape | more varied in shape | more uniform in shape
pale_when_large | | Pallor of large nuclei | paler when large | darker when large
contrast | | Contrast with the cytoplasm | set in paler cytoplasm | set in denser cytoplasm
gap | | Distance to neighbours | further apart | closer together
uneven_gaps | | Grouping | more tightly grouped | more diffusely spread
mixed_gaps | | Uneven spacing | less evenly spaced | more evenly spaced
touching_share | | Touching nuclei | more often touching | less often touching
streaming | | Streaming | more aligned with their neighbours | less aligned with their neighbours
palisading | | Polarity | more often side by side | more often end to end
in_rows | | Nuclei in rows and rings | more often in rows or rings | less often in rows or rings
in_sheets | | Nuclei in solid sheets | more often in solid sheets | less often in solid sheets
at_edges | | Nuclei at a nest's edge | more often at an edge | more often deep in a nest
small_at_edges | | A rim of small nuclei | rimmed by smaller ones | less rimmed by smaller ones
dark_at_edges | | A rim of dark nuclei | rimmed by darker ones | less rimmed by darker ones
nest_cover | | Packing within 30 µm | more densely packed | more loosely packed
duct_cover | | Packing within 100 µm | in wider masses | in narrower groups
nest_contrast | | Small separate nests | in more separate nests | in less separate nests
beside_lumens | | Nuclei beside a lumen | more often beside a lumen | less often beside a lumen
open_space | | Open space within 100 µm | nearer open spaces | further from open spaces
spindle_neighbours | | Spindle cells nearby | among more spindle cells | among fewer spindle cells
lymphoid_neighbours | | Small dark cells nearby | among more small dark cells | among fewer small dark cells
single_cells | | Single cells | more often single | less often single
""",
)

LOOK = from_table(
    "appearance",
    """
nuclear_contrast | OD | Contrast of nuclei | more strongly stained | more weakly stained
nuclear_blueness | | Nuclear hue, blue to brown | bluer | browner
nuclear_pinkness | | Nuclear hue, purple to green | more purple | greener
surround_blueness | | Surrounding hue, blue to brown | on a bluer ground | on a browner ground
surround_pinkness | | Surrounding hue, pink to green | on a pinker ground | on a greyer ground
hue_variation | | Variety of nuclear hue | more varied in hue | more uniform in hue
sharpness | | Sharpness | sharper | more blurred
darkness | OD | Darkness of nuclei | darker | paler
lamp | OD | Darkness of the palest places | on a dimmer ground | on a brighter ground
ruler | | Size of small dark nuclei | among larger lymphocytes | among smaller lymphocytes
""",
)
"""Only for telling sources and stains apart. The first seven are as in a region's table."""

COLUMNS = CYTOLOGY + ARRANGEMENT + LOOK
