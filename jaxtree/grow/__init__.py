"""From settings and samples to trees: an engine grows them in bins, and they are assembled here."""
