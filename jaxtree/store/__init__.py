"""Files that keep a model: the container, the types it can hold, and the checks on what is read back."""
