"""Users' files as Arrow record batches, and predictions as files."""
