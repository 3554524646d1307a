"""The web page, for use without a terminal: on this computer, or as a Home Assistant app."""
