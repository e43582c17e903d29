"""The way in: from the X, y and weights that a user has to a BinnedDataset."""
