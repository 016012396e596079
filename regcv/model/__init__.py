"""How a model is to be fitted, and the fitted model."""
