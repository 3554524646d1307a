"""What Home Assistant's Energy dashboard and recorder know of the home."""
