"""Read meter exports and tariff files, and write traces."""
