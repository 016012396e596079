"""Linear algebra on plain arrays.

These symbols and words are used throughout the folder:

- z = (1, x, y) - shift is a row of data, less a typical row. It has d = q + 2 entries.
- A = Σ w z zᵀ holds the cross-products, or *moments*, of some rows with weights w.
- A *root* of A is any matrix F with A = F Fᵀ.
- S counts the sets of rows, such as training sets, that are handled together.
- A column is *aliased* if it is a linear combination of earlier columns.
- A *null vector* v has A v = 0. It holds the coefficients of such a linear dependence.
- A *categorical block* is a term that is stored as level numbers, not as dummy columns.
"""
