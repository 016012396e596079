"""From a frame and a formula to a design matrix.

The steps, each usable alone: `formula` parses; `evaluation` runs the code and drops rows; `layout`
settles contrasts and names; `matrix` fills the columns; `recipe` repeats all that on new rows.
"""

from regcv.formula.build import build_design
from regcv.formula.design import Design
from regcv.formula.formula import Formula
from regcv.formula.frames import as_frame
from regcv.formula.keys import key_codes, read_keys
from regcv.formula.layout import Factor
from regcv.formula.recipe import Recipe

__all__ = [
    "Design",
    "Factor",
    "Formula",
    "Recipe",
    "as_frame",
    "build_design",
    "key_codes",
    "read_keys",
]
