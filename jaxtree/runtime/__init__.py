"""What the process offers: threads, devices, compiled programs and their cache."""
