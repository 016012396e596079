"""The families: what kind of response a model has, and the loss that it is fitted by."""
