"""Load tariffs from presets, inline text and files."""
