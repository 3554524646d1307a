"""Feature extraction for the trained attacks."""
