"""From a frame and a formula to a design matrix.

The steps, each usable alone: `formula` parses; `evaluation` runs the code and drops rows; `layout`
settles contrasts and names; `matrix` fills the columns; `recipe` repeats all that on new rows.
"""

from regcv.design.build import build_design
from regcv.design.design import Design
from regcv.design.formula import Formula
from regcv.design.frames import as_frame
from regcv.design.keys import key_codes, read_keys
from regcv.design.layout import Factor
from regcv.design.recipe import Recipe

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
