"""Binning on the CPU. `drafting` chooses the bins, and `binner` puts a table into them."""
