"""The threaded CPU kernel."""
