"""The one generator of fields, slides, cohorts and tissue arrays. All of it is seeded.

It imitates H&E breast well enough to exercise the pipeline. It says nothing about accuracy on
patients.
"""

from secondread.synthetic.anatomy import Focus, Tissue
from secondread.synthetic.cohorts import write_cohort
from secondread.synthetic.microarrays import ArrayPlan, PlannedCore, plan_array, write_array
from secondread.synthetic.slides import Lesion, write_slide
from secondread.synthetic.tissue import Field, field

__all__ = [
    "ArrayPlan",
    "Field",
    "Focus",
    "Lesion",
    "PlannedCore",
    "Tissue",
    "field",
    "plan_array",
    "write_array",
    "write_cohort",
    "write_slide",
]
