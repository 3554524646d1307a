"""The files that the live service writes."""
