"""Pictures of a model. Each is drawn on the Matplotlib axes that are given, or on new ones, and returns them."""
