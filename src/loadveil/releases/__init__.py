"""Releases: rewritten copies of a trace, made to be shared."""
