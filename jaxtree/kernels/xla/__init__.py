"""The row kernel in pure JAX, for any device or several. The host lays out the work; programs touch the rows."""
