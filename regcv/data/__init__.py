"""The rows being cross-validated, in memory or on Dask, and the effects absorbed from them."""
