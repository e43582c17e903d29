"""The engine in pure JAX, for any device or several. One program grows a whole tree: start at growth.py."""
