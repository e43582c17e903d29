"""Smaller trees from grown ones, on the host and without growing again."""
