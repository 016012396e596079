"""From a frame and a formula to a design matrix.

The steps are, in order: `formula` parses the text; `rows` and `evaluation` run its code on the data
and find the rows that lack something; `layout` settles the contrasts and the columns' names; and
`matrix` fills the columns. `build` takes them all, and `recipe` repeats them on new rows.

A *factor* is, as in patsy, any variable or piece of code in a formula, whether it gives numbers or
levels. It is known by its *code*, such as `np.log(x)`. A *term* is a product of factors.
"""

from regcv.formula.build import build_design
from regcv.formula.design import Design
from regcv.formula.forecasts import check_forecast, no_change
from regcv.formula.formula import Formula
from regcv.formula.frames import as_frame, column_labels, index_labels
from regcv.formula.keys import key_codes, read_keys, reserved_columns
from regcv.formula.layout import Factor
from regcv.formula.recipe import NewRows, Recipe

__all__ = [
    "Design",
    "Factor",
    "Formula",
    "NewRows",
    "Recipe",
    "as_frame",
    "build_design",
    "check_forecast",
    "column_labels",
    "index_labels",
    "key_codes",
    "no_change",
    "read_keys",
    "reserved_columns",
]
