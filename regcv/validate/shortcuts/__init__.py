"""Ways to get the numbers of a refit on every training set, with less work."""
